//! Paying for calls. The worst case is set aside before each one, so a turn cannot pass its budget.

use std::time::Duration;

use greenlit_core::event::TurnEnd;
use greenlit_core::money::{Price, Spend, Tokens};
use greenlit_core::retry::RetryPolicy;
use greenlit_core::text;
use jiff::Timestamp;
use tokio::time::Instant;

use super::client::{Fault, Kind, Reply, Server};
use super::conversation::Conversation;
use crate::{Progress, Turn};

const MOST_OUTPUT: u64 = 32_000;
/// Up to this, a call may take all that is left.
const SMALL_OUTPUT: u64 = 4096;
/// A shorter reply could do nothing, and its input would be paid for all the same.
const LEAST_OUTPUT: u64 = 256;
/// A server that has never answered is more likely misnamed than down for a moment.
const TRIES_AT_A_STRANGER: usize = 3;
/// Each of these is charged for.
const MOST_BROKEN: usize = 5;
const RETRY: RetryPolicy = RetryPolicy {
    longest_pause: Duration::from_mins(1),
    ..RetryPolicy::doubling(RetryPolicy::ENDLESS, Duration::from_millis(250))
};

/// Makes one turn's calls to the model, and keeps count of what they cost.
pub struct MeteredCaller<'a> {
    pub turn: &'a Turn<'a>,
    pub server: &'a Server,
    pub client: &'a genai::Client,
    pub price: Price,
    pub spend: Spend,
}

pub enum Stop {
    TooLong(String),
    End(TurnEnd),
}

impl MeteredCaller<'_> {
    /// Tries until there is a reply. The turn's limit on silence is the deadline for all the tries
    /// together.
    pub async fn ask(
        &mut self,
        conversation: &Conversation,
        context: u64,
        without_tools: bool,
    ) -> Result<Reply, Stop> {
        let turn = self.turn;
        let deadline = Instant::now() + self.turn.launch.silence;
        let mut faults = Vec::new();
        // A call that comes after throttling still has all of its time, or it would be cut off and
        // charged for.
        let mut throttled = Duration::ZERO;
        loop {
            let tried = self
                .try_once(conversation, context, without_tools, deadline + throttled)
                .await;
            let fault = match tried.map_err(Stop::End)? {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            let Fault {
                kind,
                message,
                retry_after,
            } = fault;
            let is_throttled = kind == Kind::Throttled || retry_after.is_some();
            // Up to twice as long, so that runs which failed together do not try again together.
            let pause = RETRY
                .pause(faults.len() as u32, None)
                .unwrap_or_default()
                .mul_f64(1.0 + fastrand::f64());
            faults.push(kind);
            let times = faults.iter().filter(|earlier| **earlier == kind).count();
            let pause = pause.max(retry_after.unwrap_or_default());
            let is_late = Instant::now() + pause >= deadline;
            let failed = |reason| Err(Stop::End(TurnEnd::Failed { reason }));
            match kind {
                Kind::TooLong => return Err(Stop::TooLong(message)),
                Kind::Unauthorised => {
                    return failed(format!(
                        "The provider rejected the key ({message}). Check {}.",
                        self.server.key_name
                    ));
                }
                Kind::Refused => {
                    return failed(format!("The provider refused the call: {message}"));
                }
                _ if is_late && is_throttled => {
                    return Err(Stop::End(TurnEnd::Throttled {
                        reason: message,
                        until: retry_after.map(|wait| Timestamp::now() + wait),
                    }));
                }
                Kind::Unreachable
                    if is_late
                        || (times >= TRIES_AT_A_STRANGER
                            && turn.brief.is_first
                            && self.spend == Spend::NOTHING) =>
                {
                    return failed(format!("The model's server cannot be reached: {message}"));
                }
                _ if is_late || (kind == Kind::Broken && times >= MOST_BROKEN) => {
                    return failed(format!("The provider keeps failing: {message}"));
                }
                _ => (turn.progress)(Progress::Text(format!(
                    "retry {} in {}: {message}",
                    faults.len(),
                    text::duration(pause)
                ))),
            }
            if is_throttled {
                throttled += pause;
                (turn.progress)(Progress::Throttled(pause));
            }
            turn.cancel
                .run_until_cancelled(tokio::time::sleep(pause))
                .await;
        }
    }

    async fn try_once(
        &mut self,
        conversation: &Conversation,
        context: u64,
        without_tools: bool,
        deadline: Instant,
    ) -> Result<Result<Reply, Fault>, TurnEnd> {
        let turn = self.turn;
        let input = conversation.most_tokens();
        let affordable = self
            .price
            .output_within(turn.budget.saturating_sub(self.spend.charged()), input);
        if turn.cancel.is_cancelled() {
            return Err(TurnEnd::Cancelled);
        } else if affordable < LEAST_OUTPUT {
            return Err(TurnEnd::OutOfMoney);
        }
        // A call that is halted or breaks is charged in full, and must leave enough to go on with.
        let output = affordable
            .min((affordable / 2).max(SMALL_OUTPUT))
            .min(MOST_OUTPUT)
            .min((context / 4).max(LEAST_OUTPUT));
        let reservation = Spend {
            reserved: self.price.at_worst(input, output),
            ..Spend::UNKNOWN
        };
        // In the journal before the call starts, so that it is charged even if greenlit is killed.
        (turn.progress)(Progress::Spent(self.spend + reservation));
        let call = self.server.call(
            self.client,
            conversation.request(self.server.wants_markers()),
            output,
            without_tools,
        );
        let started = Instant::now();
        let result = match turn
            .cancel
            .run_until_cancelled(tokio::time::timeout_at(deadline, call))
            .await
        {
            Some(result) => result.map_err(|_| TurnEnd::Silent),
            None => Err(TurnEnd::Cancelled),
        };
        let cost = match &result {
            Ok(Ok(Reply {
                tokens: Some(tokens),
                ..
            })) => Spend {
                tokens: *tokens,
                at_least: self.price.of(*tokens),
                ..Spend::NOTHING
            },
            Ok(Err(fault)) if fault.kind != Kind::Broken => Spend::NOTHING,
            _ => reservation,
        };
        let fault = result
            .as_ref()
            .ok()
            .and_then(|called| called.as_ref().err())
            .map(|fault| tracing::field::debug(fault.kind));
        let Tokens {
            input,
            output,
            cache_read,
            cache_write,
        } = cost.tokens;
        let ms = started.elapsed().as_millis() as u64;
        let answered = matches!(result, Ok(Ok(_)));
        tracing::debug!(
            model = self.server.model,
            answered,
            fault,
            input,
            output,
            cache_read,
            cache_write,
            ms,
            "model call"
        );
        self.spend = self.spend + cost;
        (turn.progress)(Progress::Spent(self.spend));
        result
    }
}
