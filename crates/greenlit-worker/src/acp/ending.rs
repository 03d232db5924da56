//! What an agent's error means for its turn. The protocol has no code for most, so their words count too.

use std::sync::LazyLock;

use greenlit_core::event::TurnEnd;
use regex::Regex;

static KINDS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"(?i)context[ _]?(?:length|window|overflow)|prompt is too long|exceeds the maximum number of tokens",
        r"(?i)insufficient[ _](?:quota|credit|funds|balance)|credit balance",
        r"(?i)rate[ _-]?limit|usage limit|overloaded|resource[ _]exhausted|too many requests|(?:error|HTTP|status):? (?:429|503|529)\b",
    ]
    .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});

/// `status` is HTTP's, where the agent passes that on.
pub(crate) fn of_error(reason: String, status: Option<i64>) -> TurnEnd {
    let [is_full, is_unpaid, is_throttled] = KINDS.each_ref().map(|kind| kind.is_match(&reason));
    if is_full {
        TurnEnd::Finished
    } else if !is_unpaid && (is_throttled || matches!(status, Some(429 | 503 | 529))) {
        TurnEnd::Throttled {
            reason,
            until: None,
        }
    } else {
        TurnEnd::Failed { reason }
    }
}
