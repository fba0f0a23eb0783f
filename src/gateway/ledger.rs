//! Whether a call fits the budgets.
//!
//! A call reserves the most that it can cost before it is sent: an estimate of its input that errs
//! high, and its whole output cap. The estimate is made from the size in the conversation's
//! handle, so it relies on no dialect's request being larger than that.

use crate::config::Price;
use crate::protocol::Spend;

/// A reply with less room than this is not worth asking for.
pub const MIN_CAP: u64 = 1000;
/// A call waits for others to end rather than go with less room than this.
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

/// Judges a call with `estimate` input tokens, which would like an output cap of `full_cap`.
pub fn admit<Owner>(
    estimate: u64,
    full_cap: u64,
    price: Price,
    allowances: Vec<Allowance<Owner>>,
) -> Admission<Owner> {
    let roomy_cap = full_cap.min(ROOMY_CAP);
    let min_cap = full_cap.min(MIN_CAP);

    let mut cap = full_cap;
    let mut must_wait = false;
    let mut blocks_all = false;
    for allowance in allowances {
        let affordable = allowance.affordable_cap(estimate, price);
        let may_get_more = allowance.reserved.tokens > 0;
        if affordable < roomy_cap && may_get_more {
            must_wait = true;
            blocks_all |= allowance.is_shared;
        } else if affordable < min_cap {
            return Admission::Refuse(allowance.owner);
        }
        cap = cap.min(affordable);
    }

    if must_wait {
        Admission::Wait { blocks_all }
    } else {
        Admission::Send { cap }
    }
}

impl<Owner> Allowance<Owner> {
    /// How many more calls of this cost the budget would pay for.
    pub fn calls_left(&self, each: Spend) -> u64 {
        self.times_affordable(self.spent, each)
    }

    /// The largest output cap that fits beside what is spent and reserved.
    fn affordable_cap(&self, estimate: u64, price: Price) -> u64 {
        let mut used = self.spent;
        used += self.reserved;
        used += price.at_most(estimate, 0);

        let output_token = Spend {
            tokens: 1,
            usd: price.per_output_token(estimate),
        };
        self.times_affordable(used, output_token)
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
        }
    }

    fn admit_under(allowance: Allowance<()>) -> Admission<()> {
        admit(2000, 16_000, PRICE, vec![allowance])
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
