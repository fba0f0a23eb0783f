//! The budgets that a model call falls under, and the warning before one of them runs out.
//!
//! The state keeps the accounts, and the gateway's ledger does the arithmetic.

use tracing::debug;

use super::Machine;
use crate::config::{Price, Settings};
use crate::coordinator::state::{Account, State, Task};
use crate::gateway::{self, Admission, Allowance, Attempt, Call};
use crate::protocol::{Cause, Delivery, Event, Name, Order, Payload, Spend, TaskId, Usage, text};

/// An agent is warned when its budget would pay for no more calls than this.
const CALLS_TO_WRAP_UP: u32 = 3;
/// An agent is warned of its turns only within this last part of them, or at its very last turn.
const LAST_PART_OF_TURNS: u32 = 4;
/// An agent is warned of its time within this last part of it.
const LAST_PART_OF_TIME: u64 = 5;

/// A limit on what calls may spend.
#[derive(Clone, Copy, Debug)]
pub(super) enum Budget {
    TeamTokens(u64),
    TeamCost(f64),
    /// The tokens that a task shares with all the tasks below it.
    TaskTokens {
        task: TaskId,
        limit: u64,
    },
}

impl Budget {
    /// Sets the budget beside the account that is charged to it.
    fn with_account(self, account: Account) -> Allowance<Self> {
        let mut allowance = Allowance {
            owner: self,
            is_shared: !matches!(self, Self::TaskTokens { .. }),
            max_tokens: None,
            max_usd: None,
            spent: account.spent,
            reserved: account.reserved,
        };
        match self {
            Self::TeamTokens(limit) | Self::TaskTokens { limit, .. } => {
                allowance.max_tokens = Some(limit);
            }
            Self::TeamCost(limit) => allowance.max_usd = Some(limit),
        }
        allowance
    }
}

/// Decides whether a call fits all its budgets, and with how long a reply.
pub(super) fn admit(state: &State, settings: &Settings, call: &Call) -> Admission<Budget> {
    let allowances = allowances(state, settings, &call.agent);
    gateway::admit(call.estimate, call.full_cap(), price_of(call), allowances)
}

/// The price of a call's model. One that is not known counts as free, and has no `--max-cost`.
pub(super) fn price_of(call: &Call) -> Price {
    call.route.price.unwrap_or_default()
}

/// What an attempt counts for if its usage is never reported: its estimated input.
pub(super) fn cost_if_cut(attempt: &Attempt) -> Spend {
    price_of(&attempt.call).of(Usage {
        input: attempt.call.estimate,
        ..Usage::default()
    })
}

/// The budgets that an agent's calls fall under: its task's, those above it, and the team's.
fn allowances(state: &State, settings: &Settings, name: &Name) -> Vec<Allowance<Budget>> {
    let mut allowances = Vec::new();
    if let Some(latest) = state.agents[name].latest {
        for task in state.lineage(latest) {
            if let Some(limit) = task.spec.budget_tokens {
                let budget = Budget::TaskTokens {
                    task: task.spec.id,
                    limit,
                };
                allowances.push(budget.with_account(task.account));
            }
        }
    }
    if let Some(limit) = settings.max_tokens {
        allowances.push(Budget::TeamTokens(limit).with_account(state.account));
    }
    if let Some(limit) = settings.max_cost {
        allowances.push(Budget::TeamCost(limit).with_account(state.account));
    }
    allowances
}

impl Machine {
    /// Has the team's budgets count from now.
    pub(super) fn renew_budgets(&mut self) {
        debug!("renewing the team's budgets");
        self.record(Event::BudgetRenewed);
    }

    /// Whether the team's agents have caused as many tasks as `--max-tasks` allows.
    pub(super) fn is_out_of_tasks(&self) -> bool {
        self.state.tasks_by_agents >= self.settings.max_tasks
    }

    /// How many model calls one task of the agent may make.
    pub(super) fn max_turns(&self, name: &Name) -> u32 {
        let profile = &self.state.agents[name].spec.profile;
        profile.max_turns.unwrap_or(self.settings.max_turns)
    }

    /// Why a task ends whose call this budget has refused.
    pub(super) fn cause_of_refusal(&self, budget: Budget) -> Cause {
        match budget {
            Budget::TeamTokens(limit) => Cause::TeamTokens { limit },
            Budget::TeamCost(limit) => Cause::TeamCost { limit },
            Budget::TaskTokens { task, limit } => Cause::TaskTokens {
                agent: self.agent_of(task),
                limit,
            },
        }
    }

    /// Tells an agent to wrap up, once in a task, if its turns, tokens or time are nearly gone.
    pub(super) fn warn_if_nearly_out(&mut self, name: &Name, next_call: Spend) {
        if self.live(name).task.budget_warning.is_some() {
            return;
        }
        let Some(task) = self.state.unfinished_task(name) else {
            return;
        };
        let Some(shortage) = self.describe_shortage(task, next_call) else {
            return;
        };

        debug!(agent = %name, shortage, "warning the agent to wrap up");
        let warning = Delivery {
            id: format!("{}-warning", task.spec.id),
            payload: Payload::Reminder(format!(
                "{shortage} Wrap up: reply with what you have found and what is left to do."
            )),
        };
        self.live(name).task.budget_warning = Some(warning.clone());
        self.tell(name, Order::Mail(warning));
    }

    /// Says what a task has little left of, if anything.
    fn describe_shortage(&self, task: &Task, next_call: Spend) -> Option<String> {
        let name = &task.spec.agent;

        let max_turns = self.max_turns(name);
        let turns_left = max_turns.saturating_sub(task.tally.turns);
        if turns_left <= (max_turns / LAST_PART_OF_TURNS).clamp(1, CALLS_TO_WRAP_UP) {
            let turns = text::count(turns_left.into(), "turn");
            return Some(format!(
                "You have {turns} left in your budget, this one included."
            ));
        }

        let allowances = allowances(&self.state, &self.settings, name);
        let is_low = |allowance| self.is_nearly_spent(allowance, next_call);
        if allowances.iter().any(is_low) {
            return Some("Your token budget is nearly used up.".into());
        }

        if let Some(timeout) = self.settings.task_timeout
            && let Some(left) = self.time_left(name)
            && left < timeout / LAST_PART_OF_TIME
        {
            return Some("Your time budget is nearly used up.".into());
        }
        None
    }

    /// Whether a budget has only enough left for all who spend from it to wrap up.
    fn is_nearly_spent(&self, allowance: &Allowance<Budget>, next_call: Spend) -> bool {
        let spenders = if allowance.is_shared {
            self.slots.in_use().max(1) as u64
        } else {
            1
        };
        allowance.calls_left(next_call) <= u64::from(CALLS_TO_WRAP_UP) * spenders
    }
}
