//! How often a job is to run, and the times that follow from that.

use std::fmt;

use croner::Cron;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::reader::Field;

#[derive(Clone, Debug)]
pub enum Cadence {
    Hours(i64),
    /// By the calendar, so at the same time of day after the clocks change.
    Days(i64),
    /// With the name of a time zone, or else in the machine's.
    Cron(Box<Cron>, Option<String>),
}

pub(super) fn read(field: Field<'_>) -> Option<Cadence> {
    if field.entries()?.get("cron").is_some() {
        let table = field.table(&["cron", "tz"])?;
        let zone = table.get("tz").and_then(Field::text);
        return Some(Cadence::Cron(
            table.required("cron")?.parsed(str::parse::<Cron>)?.into(),
            zone,
        ));
    }
    let table = field.table(&["unit", "every"])?;
    let unit = table
        .required("unit")
        .and_then(|unit| unit.word(&["hour", "day", "week"]));
    let every = table.required("every")?.whole(1..=10_000)? as i64;
    Some(match unit? {
        "hour" => Cadence::Hours(every),
        "day" => Cadence::Days(every),
        _ => Cadence::Days(7 * every),
    })
}

impl Cadence {
    pub fn zone(&self) -> Option<&str> {
        if let Self::Cron(_, zone) = self {
            zone.as_deref()
        } else {
            None
        }
    }

    /// The first of its times that is later than `after`. Hours and days count from `start`, which
    /// is itself one.
    pub fn next(&self, start: Timestamp, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let (step, hours) = match self {
            Self::Hours(hours) => (Span::new().hours(*hours), *hours),
            Self::Days(days) => (Span::new().days(*days), 24 * days),
            Self::Cron(cron, _) => {
                // The library counts in whole seconds.
                let after = Timestamp::from_second(after.as_second())
                    .ok()?
                    .to_zoned_datetime(zone.clone());
                return cron
                    .find_next_occurrence(&after, false)
                    .ok()
                    .map(|time| time.timestamp());
            }
        };
        let about = after.duration_since(start).as_hours() / hours;
        let start = start.to_zoned_datetime(zone.clone());
        let nth = |count: i64| {
            Some(
                start
                    .checked_add(step.checked_mul(count).ok()?)
                    .ok()?
                    .timestamp(),
            )
        };
        ((about - 1).max(0)..)
            .map_while(nth)
            .find(|time| *time > after)
    }
}

impl fmt::Display for Cadence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, unit) = match self {
            Self::Cron(cron, zone) => {
                return f.write_str(
                    format!("{} {}", cron.as_str(), zone.as_deref().unwrap_or_default()).trim(),
                );
            }
            Self::Hours(hours) => (*hours, "hour"),
            Self::Days(days) if days % 7 == 0 => (days / 7, "week"),
            Self::Days(days) => (*days, "day"),
        };
        if count == 1 {
            write!(f, "every {unit}")
        } else {
            write!(f, "every {count} {unit}s")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first times after `start`, in New York, where the clocks go forward on 14 March and back
    /// on 7 November.
    fn times(cadence: &Cadence, start: &str) -> Vec<String> {
        let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
        let start = start.parse().unwrap();
        let times = std::iter::successors(cadence.next(start, start, &zone), |last| {
            cadence.next(start, *last, &zone)
        });
        times
            .take(3)
            .map(|time| {
                time.to_zoned_datetime(zone.clone())
                    .strftime("%d %H:%M")
                    .to_string()
            })
            .collect()
    }

    #[test]
    fn a_time_that_is_skipped_or_comes_twice_is_still_one_run() {
        let cron = |line: &str| Cadence::Cron(line.parse::<Cron>().unwrap().into(), None);
        assert_eq!(
            times(&cron("30 2 * * *"), "2027-03-12T12:00:00.5-05"),
            ["13 02:30", "14 03:00", "15 02:30"]
        );
        assert_eq!(
            times(&cron("30 1 * * *"), "2027-11-05T12:00-04"),
            ["06 01:30", "07 01:30", "08 01:30"]
        );
        assert_eq!(
            times(&Cadence::Days(1), "2027-03-12T02:30-05"),
            ["13 02:30", "14 03:30", "15 02:30"]
        );
        assert_eq!(
            times(&Cadence::Days(1), "2027-11-05T01:30-04"),
            ["06 01:30", "07 01:30", "08 01:30"]
        );
        assert_eq!(
            times(&Cadence::Hours(12), "2027-03-13T09:00-05"),
            ["13 21:00", "14 10:00", "14 22:00"]
        );
    }
}
