//! Whether a call fits the budgets. A call reserves the most that it can cost before it is sent.

use crate::config::Price;
use crate::protocol::Spend;

/// A reply with less room than this is not worth asking for.
pub const LEAST_CAP: u64 = 1000;
/// A call waits for others to land rather than go with less room than this.
const ROOMY_CAP: u64 = 8000;
/// Services add a preamble about tools to the prompt.
const PREAMBLE_TOKENS: u64 = 300;

/// The size of an agent's last request, and the input tokens that the service counted for it.
#[derive(Clone, Copy)]
pub struct Measured {
    pub bytes: u64,
    pub tokens: u64,
}

/// The input tokens of a request, erring high: what was measured, and a token for every three new bytes.
pub fn estimate(bytes: u64, last: Option<Measured>) -> u64 {
    match last.filter(|last| last.bytes <= bytes) {
        Some(last) => last
            .tokens
            .saturating_add((bytes - last.bytes).div_ceil(3))
            .max(bytes.div_ceil(4)),
        None => bytes.div_ceil(3) + PREAMBLE_TOKENS,
    }
}

/// One budget that a call falls under.
pub struct Allowance<Owner> {
    pub owner: Owner,
    /// Every call falls under it.
    pub is_shared: bool,
    pub max_tokens: Option<u64>,
    pub max_usd: Option<f64>,
    pub spent: Spend,
    /// By the calls in flight.
    pub reserved: Spend,
}

#[derive(Debug, PartialEq)]
pub enum Admission<Owner> {
    Send {
        cap: u64,
    },
    /// For calls in flight to give back what they do not use.
    Wait {
        blocks_all: bool,
    },
    Refuse(Owner),
}

impl<Owner> Allowance<Owner> {
    /// The largest output cap that fits beside what is spent and reserved.
    fn affordable_cap(&self, estimate: u64, price: Price) -> u64 {
        let input = price.at_most(estimate, 0);
        let mut used = self.spent;
        used += self.reserved;
        used += input;
        let by_tokens = self
            .max_tokens
            .map_or(u64::MAX, |max| max.saturating_sub(used.tokens));
        let per_token = (price.at_most(estimate, 1_000_000).usd - input.usd) / 1e6;
        // The cast saturates: at 0 when overspent, and at the top when output is free.
        by_tokens.min(
            self.max_usd
                .map_or(u64::MAX, |max| ((max - used.usd) / per_token) as u64),
        )
    }

    /// How many more calls of this cost it would pay for.
    pub fn calls_left(&self, each: Spend) -> u64 {
        let by_tokens = self.max_tokens.map_or(u64::MAX, |max| {
            max.saturating_sub(self.spent.tokens) / each.tokens.max(1)
        });
        by_tokens.min(
            self.max_usd
                .map_or(u64::MAX, |max| ((max - self.spent.usd) / each.usd) as u64),
        )
    }
}

pub fn admit<Owner>(
    estimate: u64,
    full_cap: u64,
    price: Price,
    allowances: Vec<Allowance<Owner>>,
) -> Admission<Owner> {
    let (mut cap, mut wait) = (full_cap, None);
    for allowance in allowances {
        let affordable = allowance.affordable_cap(estimate, price);
        if affordable < full_cap.min(ROOMY_CAP) && allowance.reserved.tokens > 0 {
            wait = Some(allowance.is_shared || wait == Some(true));
        } else if affordable < full_cap.min(LEAST_CAP) {
            return Admission::Refuse(allowance.owner);
        }
        cap = cap.min(affordable);
    }
    wait.map_or(Admission::Send { cap }, |blocks_all| Admission::Wait {
        blocks_all,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admission(
        max_tokens: Option<u64>,
        max_usd: Option<f64>,
        spent: u64,
        reserved: u64,
    ) -> Admission<()> {
        let price = Price {
            input: 10.0,
            output: 50.0,
            ..Price::default()
        };
        let (spent, reserved) = (price.at_most(spent, 0), price.at_most(reserved, 0));
        admit(
            2000,
            16_000,
            price,
            vec![Allowance {
                owner: (),
                is_shared: true,
                max_tokens,
                max_usd,
                spent,
                reserved,
            }],
        )
    }

    #[test]
    fn a_call_is_lowered_then_made_to_wait_and_refused_only_alone() {
        let tokens = |spent, reserved| admission(Some(50_000), None, spent, reserved);
        assert_eq!(tokens(0, 0), Admission::Send { cap: 16_000 });
        assert_eq!(tokens(20_000, 18_000), Admission::Send { cap: 10_000 });
        assert_eq!(tokens(30_000, 18_000), Admission::Wait { blocks_all: true });
        assert_eq!(tokens(47_000, 0), Admission::Send { cap: 1000 });
        assert_eq!(tokens(47_001, 0), Admission::Refuse(()));
    }

    #[test]
    fn dollars_buy_a_cap_at_the_output_price() {
        assert!(matches!(
            admission(None, Some(0.27), 10_000, 0),
            Admission::Send { cap: 2999..=3000 }
        ));
        assert_eq!(admission(None, Some(0.1), 10_000, 0), Admission::Refuse(()));
    }

    #[test]
    fn the_estimate_learns_from_the_last_call_but_never_goes_below_a_quarter() {
        assert_eq!(estimate(3000, None), 1300);
        assert_eq!(
            estimate(
                3300,
                Some(Measured {
                    bytes: 3000,
                    tokens: 2000
                })
            ),
            2100
        );
        assert_eq!(
            estimate(
                4000,
                Some(Measured {
                    bytes: 4000,
                    tokens: 1
                })
            ),
            1000
        );
    }
}
