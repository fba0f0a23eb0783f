//! Whether a call fits the budgets.
//!
//! A call reserves the most that it can cost before it is sent: an estimate of its input that errs
//! high, and its whole output cap. The estimate is made from the size in the conversation's
//! handle, so it relies on no dialect's request being larger than that.
//!
//! Few replies come near their cap. So that the reservations do not make calls wait for each other,
//! each gets a cap that its share of the budget pays for. A reply that is cut off at such a cap is
//! asked for again with the full one.

use crate::config::Price;
use crate::protocol::Spend;

/// A reply with less room than this is not worth asking for.
pub const MIN_CAP: u64 = 1000;
/// No call waits for others to end if it can have this much room, until it has been cut off.
const ROOMY_CAP: u64 = 8000;
/// Services add a preamble about tools to the prompt.
const PREAMBLE_TOKENS: u64 = 300;
/// Text that no service has counted yet is taken to have a token for this many bytes.
const BYTES_PER_NEW_TOKEN: u64 = 3;
/// Whatever a service has counted, a request is taken to have a token for this many bytes.
const MAX_BYTES_PER_TOKEN: u64 = 4;

/// The size of an agent's last request, and the input tokens that the service counted for it.
#[derive(Clone, Copy)]
pub struct Measured {
    pub bytes: u64,
    pub tokens: u64,
}

/// One budget that a call falls under, as it stands.
pub struct Allowance<Owner> {
    /// Says which budget this is, when it refuses a call.
    pub owner: Owner,
    /// Whether every call of the team falls under it.
    pub is_shared: bool,
    pub max_tokens: Option<u64>,
    pub max_usd: Option<f64>,
    pub spent: Spend,
    /// What the calls in flight may still cost.
    pub reserved: Spend,
    /// How many calls may want to be in flight under it at once.
    pub contenders: u64,
}

/// What a call asks of the budgets.
#[derive(Clone, Copy)]
pub struct Demand {
    /// The tokens of its input, erring high.
    pub estimate: u64,
    pub price: Price,
    /// The output cap when no budget is in the way.
    pub full_cap: u64,
    /// The output tokens of a long reply of its model.
    pub long_reply: u64,
    /// The lowered cap at which its reply was cut off before.
    pub cut_at: Option<u64>,
}

/// What the budgets say to a call.
#[derive(Debug, PartialEq)]
pub enum Admission<Owner> {
    /// The call may go, with this output cap.
    Send { cap: u64 },
    /// The call must wait for those in flight to give back what they do not use. If it waits for
    /// a shared budget, it blocks all the calls behind it.
    Wait { blocks_all: bool },
    /// The call does not fit this budget, and nothing will be given back.
    Refuse(Owner),
}

/// The input tokens of a request of this size, erring high.
pub fn estimate(bytes: u64, last: Option<Measured>) -> u64 {
    match last {
        // A conversation that has shrunk was compacted, and the measurement says nothing of it.
        Some(last) if last.bytes <= bytes => {
            let new_tokens = (bytes - last.bytes).div_ceil(BYTES_PER_NEW_TOKEN);
            let tokens = last.tokens.saturating_add(new_tokens);
            tokens.max(bytes.div_ceil(MAX_BYTES_PER_TOKEN))
        }
        _ => bytes.div_ceil(BYTES_PER_NEW_TOKEN) + PREAMBLE_TOKENS,
    }
}

/// The tokens of a request that the agent's last one did not have, erring low.
pub fn least_new_tokens(bytes: u64, last: Option<Measured>) -> u64 {
    let known_bytes = last.map_or(0, |last| last.bytes);
    let new_bytes = bytes.checked_sub(known_bytes).unwrap_or(bytes);
    new_bytes / (MAX_BYTES_PER_TOKEN + 1)
}

impl Demand {
    /// The least cap that is worth a call.
    fn min_cap(&self) -> u64 {
        let cap = self.cut_at.map_or(MIN_CAP, |cut_at| cut_at + cut_at / 4);
        cap.min(self.full_cap)
    }

    /// The cap that is worth waiting for, since a reply that is cut off is paid for twice.
    fn roomy_cap(&self) -> u64 {
        if self.cut_at.is_some() {
            return self.full_cap;
        }
        let cap = self.long_reply.saturating_mul(2).clamp(MIN_CAP, ROOMY_CAP);
        cap.min(self.full_cap)
    }
}

/// Decides whether a call fits all of these budgets, and with what output cap.
pub fn admit<Owner>(demand: Demand, allowances: Vec<Allowance<Owner>>) -> Admission<Owner> {
    let roomy_cap = demand.roomy_cap();
    let min_cap = demand.min_cap();

    let mut cap = demand.full_cap;
    let mut must_wait = false;
    let mut blocks_all = false;
    for allowance in allowances {
        let affordable = allowance.affordable_cap(demand, 1, allowance.reserved);
        let may_get_more = allowance.reserved.tokens > 0;
        if affordable < roomy_cap && may_get_more {
            must_wait = true;
            blocks_all |= allowance.is_shared;
        } else if affordable < min_cap {
            return Admission::Refuse(allowance.owner);
        }

        let contenders = allowance.contenders.max(1);
        let fair_cap = allowance.affordable_cap(demand, contenders, Spend::default());
        cap = cap.min(affordable).min(fair_cap.max(roomy_cap));
    }

    if must_wait {
        Admission::Wait { blocks_all }
    } else {
        Admission::Send { cap }
    }
}

impl<Owner> Allowance<Owner> {
    /// How many more calls of this cost the budget would pay for, with `margin` to spare.
    pub fn calls_left(&self, each: Spend, margin: Spend) -> u64 {
        let mut used = self.spent;
        used += margin;
        self.times_affordable(used, each)
    }

    /// Whether the budget would pay for a call, once nothing is in flight and `more` is spent.
    pub fn would_admit(&self, demand: Demand, more: Spend) -> bool {
        self.affordable_cap(demand, 1, more) >= demand.min_cap()
    }

    /// The largest output cap with which so many calls fit beside what is spent and `taken`.
    fn affordable_cap(&self, demand: Demand, calls: u64, taken: Spend) -> u64 {
        let Demand {
            estimate, price, ..
        } = demand;
        let input = price.at_most(estimate, 0);

        let mut used = self.spent;
        used += taken;
        used += Spend {
            tokens: input.tokens.saturating_mul(calls),
            usd: input.usd * calls as f64,
        };
        let output_token = Spend {
            tokens: 1,
            usd: price.per_output_token(estimate),
        };
        self.times_affordable(used, output_token) / calls
    }

    /// How many times `each` fits into what is left once `used` is taken off.
    fn times_affordable(&self, used: Spend, each: Spend) -> u64 {
        let by_tokens = match self.max_tokens {
            Some(max) => max.saturating_sub(used.tokens) / each.tokens.max(1),
            None => u64::MAX,
        };
        let by_dollars = match self.max_usd {
            // The cast saturates: at 0 when overspent, and at the top when `each` is free.
            Some(max) => ((max - used.usd) / each.usd) as u64,
            None => u64::MAX,
        };
        by_tokens.min(by_dollars)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRICE: Price = Price {
        input: 10.0,
        output: 50.0,
        cache_read: 0.0,
        cache_write: 0.0,
        long_context: None,
    };

    /// A shared budget with no limit yet, of which these numbers of input tokens are taken.
    fn allowance(spent: u64, reserved: u64) -> Allowance<()> {
        Allowance {
            owner: (),
            is_shared: true,
            max_tokens: None,
            max_usd: None,
            spent: PRICE.at_most(spent, 0),
            reserved: PRICE.at_most(reserved, 0),
            contenders: 1,
        }
    }

    const DEMAND: Demand = Demand {
        estimate: 2000,
        price: PRICE,
        full_cap: 16_000,
        long_reply: 4000,
        cut_at: None,
    };

    fn admit_under(allowance: Allowance<()>) -> Admission<()> {
        admit(DEMAND, vec![allowance])
    }

    #[test]
    fn a_call_gets_its_share_unless_replies_are_long_or_it_was_cut_off() {
        let admission = |long_reply, cut_at| {
            let shared_by_ten = Allowance {
                max_tokens: Some(50_000),
                contenders: 10,
                ..allowance(0, 0)
            };
            let demand = Demand {
                long_reply,
                cut_at,
                ..DEMAND
            };
            admit(demand, vec![shared_by_ten])
        };

        assert_eq!(admission(200, None), Admission::Send { cap: 3000 });
        assert_eq!(admission(2500, None), Admission::Send { cap: 5000 });
        assert_eq!(admission(200, Some(3000)), Admission::Send { cap: 16_000 });
    }

    #[test]
    fn a_call_is_lowered_then_made_to_wait_and_refused_only_alone() {
        let admission = |spent, reserved| {
            admit_under(Allowance {
                max_tokens: Some(50_000),
                ..allowance(spent, reserved)
            })
        };
        let wait = Admission::Wait { blocks_all: true };

        assert_eq!(admission(0, 0), Admission::Send { cap: 16_000 });
        assert_eq!(admission(20_000, 18_000), Admission::Send { cap: 10_000 });
        assert_eq!(admission(30_000, 18_000), wait);
        assert_eq!(admission(47_000, 0), Admission::Send { cap: 1000 });
        assert_eq!(admission(47_001, 0), Admission::Refuse(()));
    }

    #[test]
    fn dollars_buy_a_cap_at_the_output_price() {
        let admission = |max_usd| {
            admit_under(Allowance {
                max_usd: Some(max_usd),
                ..allowance(10_000, 0)
            })
        };

        let lowered = admission(0.27);

        assert!(matches!(lowered, Admission::Send { cap: 2999..=3000 }));
        assert_eq!(admission(0.1), Admission::Refuse(()));
    }

    #[test]
    fn the_estimate_learns_from_the_last_call_but_never_goes_below_a_quarter() {
        let dense = Measured {
            bytes: 3000,
            tokens: 2000,
        };
        let implausible = Measured {
            bytes: 4000,
            tokens: 1,
        };

        assert_eq!(estimate(3000, None), 1300);
        assert_eq!(estimate(3300, Some(dense)), 2100);
        assert_eq!(estimate(4000, Some(implausible)), 1000);
    }
}
