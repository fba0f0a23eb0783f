//! The budgets that a model call falls under, and the warning before one of them runs out.
//!
//! The state keeps the accounts, and the gateway's ledger does the arithmetic.

use tracing::debug;

use super::Machine;
use super::slots::Slots;
use crate::config::{Price, Settings};
use crate::coordinator::state::{Account, State, Task};
use crate::gateway::{self, Admission, Allowance, Attempt, Call, Demand, MIN_CAP};
use crate::protocol::{
    Cause, Delivery, Event, Name, Order, Payload, Reply, Spend, TaskId, Usage, text,
};

/// An agent is warned when its budget would pay for no more calls than this.
const CALLS_TO_WRAP_UP: u32 = 3;
/// The output tokens that an agent's next reply is reckoned at, to tell whether a budget is low.
const TYPICAL_REPLY_TOKENS: u64 = 500;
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
    fn with_account(self, account: Account, contenders: usize) -> Allowance<Self> {
        let mut allowance = Allowance {
            owner: self,
            is_shared: !matches!(self, Self::TaskTokens { .. }),
            max_tokens: None,
            max_usd: None,
            spent: account.spent,
            reserved: account.reserved,
            contenders: contenders as u64,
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

/// All budgets as they stand, with those who spend from them.
#[derive(Clone, Copy)]
pub(super) struct Ledger<'a> {
    state: &'a State,
    settings: &'a Settings,
    /// How many tasks are at work.
    at_work: usize,
}

impl<'a> Ledger<'a> {
    pub fn of(state: &'a State, settings: &'a Settings, slots: &Slots) -> Self {
        Self {
            state,
            settings,
            at_work: slots.in_use().max(1),
        }
    }

    /// Decides whether a call fits all its budgets, and with how long a reply.
    pub fn admit(self, call: &Call, long_reply: u64) -> Admission<Budget> {
        gateway::admit(demand_of(call, long_reply), self.allowances(&call.agent))
    }

    /// Whether a call would fit all its budgets if it were alone, once `more` is spent.
    pub fn would_admit(self, call: &Call, more: Spend) -> bool {
        let demand = demand_of(call, 0);
        let allowances = self.allowances(&call.agent);
        allowances
            .iter()
            .all(|allowance| allowance.would_admit(demand, more))
    }

    /// The budgets that an agent's calls fall under: its task's, those above it, and the team's.
    fn allowances(self, name: &Name) -> Vec<Allowance<Budget>> {
        let Self {
            state, settings, ..
        } = self;
        let at_once = self.at_work.min(settings.max_requests as usize);

        let mut allowances = Vec::new();
        if let Some(latest) = state.agents[name].latest {
            for task in state.lineage(latest) {
                if let Some(limit) = task.spec.budget_tokens {
                    let budget = Budget::TaskTokens {
                        task: task.spec.id,
                        limit,
                    };
                    let contenders = task.children.len().clamp(1, at_once);
                    allowances.push(budget.with_account(task.account, contenders));
                }
            }
        }
        if let Some(limit) = settings.max_tokens {
            allowances.push(Budget::TeamTokens(limit).with_account(state.account, at_once));
        }
        if let Some(limit) = settings.max_cost {
            allowances.push(Budget::TeamCost(limit).with_account(state.account, at_once));
        }
        allowances
    }

    /// Whether a budget has only enough left for all who spend from it to wrap up. `last` is the
    /// usage of the agent's latest call.
    fn is_nearly_spent(self, name: &Name, price: Price, last: Usage) -> bool {
        let each = price.of(likely_after(last));
        // Even the last call must find room for the most that it can cost.
        let mut margin = price.at_most(last.total(), MIN_CAP);
        margin -= each;

        self.allowances(name).iter().any(|allowance| {
            let spenders = if allowance.is_shared { self.at_work } else { 1 };
            allowance.calls_left(each, margin) <= u64::from(CALLS_TO_WRAP_UP) * spenders as u64
        })
    }
}

fn demand_of(call: &Call, long_reply: u64) -> Demand {
    Demand {
        estimate: call.estimate,
        price: price_of(call),
        full_cap: call.full_cap(),
        long_reply,
        cut_at: call.cut_at,
    }
}

/// The usage of the call that follows one with this usage, if its reply is short.
fn likely_after(last: Usage) -> Usage {
    let is_cached = last.cache_read > 0 || last.cache_write > 0;
    let cache_read = if is_cached { last.prompt() } else { 0 };
    Usage {
        input: last.total() - cache_read,
        cache_read,
        cache_write: 0,
        output: TYPICAL_REPLY_TOKENS,
    }
}

/// What a reply has cost. The service's own figure goes before that from the model's price.
pub(super) fn cost_of(call: &Call, reply: &Reply) -> Spend {
    let mut spent = price_of(call).of(reply.usage);
    spent.usd = reply.billed_usd.unwrap_or(spent.usd);
    spent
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

    /// Adds to a worker's cause which budget has cut its reply off. Only the machine can know that.
    pub(super) fn name_budget_in(&self, cause: Cause, name: &Name) -> Cause {
        if !matches!(cause, Cause::ReplyOverBudget { .. }) {
            return cause;
        }
        let mean_token = Spend {
            tokens: 1,
            usd: self.state.account.spent.usd / self.state.account.spent.tokens.max(1) as f64,
        };
        let ledger = Ledger::of(&self.state, &self.settings, &self.slots);
        let allowances = ledger.allowances(name).into_iter();
        let tightest = allowances.min_by_key(|it| it.calls_left(mean_token, Spend::default()));

        let team_budget =
            tightest.and_then(|it| self.cause_of_refusal(it.owner).spent_team_budget());
        Cause::ReplyOverBudget { team_budget }
    }

    /// Tells an agent to wrap up, once in a task, if its turns, tokens or time are nearly gone.
    /// `last` is the usage of its latest call, and `price` that of the call's model.
    pub(super) fn warn_if_nearly_out(&mut self, name: &Name, price: Price, last: Usage) {
        if self.live(name).task.budget_warning.is_some() {
            return;
        }
        let Some(task) = self.state.unfinished_task(name) else {
            return;
        };
        let Some(shortage) = self.describe_shortage(task, price, last) else {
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
    fn describe_shortage(&self, task: &Task, price: Price, last: Usage) -> Option<String> {
        let name = &task.spec.agent;

        let max_turns = self.max_turns(name);
        let turns_left = max_turns.saturating_sub(task.tally.turns);
        if turns_left <= (max_turns / LAST_PART_OF_TURNS).clamp(1, CALLS_TO_WRAP_UP) {
            let turns = text::count(turns_left.into(), "turn");
            return Some(format!(
                "You have {turns} left in your budget, this one included."
            ));
        }

        let ledger = Ledger::of(&self.state, &self.settings, &self.slots);
        if ledger.is_nearly_spent(name, price, last) {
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
}
