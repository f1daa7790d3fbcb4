//! When a job runs: a cron line in a time zone, or AWX's rrule.

mod rules;

use anyhow::{Context, Result, anyhow};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use muster_values::did_you_mean;

use self::rules::Rules;

const NAMED_LINES: [&str; 6] = ["@hourly", "@daily", "@weekly", "@monthly", "@yearly", "@annually"];

pub struct Schedule {
    /// The schedule as written, without a cron line's `CRON_TZ=` or `TZ=` prefix.
    pub text: String,
    pub zone_name: String,
    zone: TimeZone,
    kind: Kind,
}

enum Kind {
    Cron(Box<Cron>),
    Rules(Rules),
}

impl Schedule {
    /// Parses a cron line or an rrule. `zone` applies unless the text names its own time zone.
    pub fn parse(text: &str, zone: &str) -> Result<Self> {
        let text = text.trim();
        if text.contains("DTSTART") || text.contains("FREQ=") {
            let (rules, zone) = Rules::parse(text)?;
            return Ok(Self {
                text: text.into(),
                zone: find_zone(&zone)?,
                zone_name: zone,
                kind: Kind::Rules(rules),
            });
        }
        let inline_zone = text
            .strip_prefix("CRON_TZ=")
            .or(text.strip_prefix("TZ="))
            .and_then(|rest| rest.split_once(' '));
        let (zone, line) = inline_zone.unwrap_or((zone, text));
        // As in Vixie cron, a line runs twice in an hour that the clocks repeat only if it has a
        // wildcard or a step.
        let cron =
            CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(line);
        let cron = cron.map_err(|error| {
            anyhow!("'{line}' is not a cron line: {error}{}", did_you_mean(line, NAMED_LINES))
        })?;
        let schedule = Self {
            text: line.trim().into(),
            zone_name: zone.into(),
            zone: find_zone(zone)?,
            kind: Kind::Cron(Box::new(cron)),
        };
        schedule.next_after(crate::now()).with_context(|| format!("'{line}' never occurs"))?;
        Ok(schedule)
    }

    pub fn is_cron(&self) -> bool {
        matches!(self.kind, Kind::Cron(_))
    }

    /// The first scheduled time after `time`, or `None` if the schedule has no more.
    pub fn next_after(&self, time: i64) -> Option<i64> {
        let time = Timestamp::from_second(time.div_euclid(1000)).ok()?;
        let next = match &self.kind {
            Kind::Cron(cron) => cron
                .find_next_occurrence(&time.to_zoned_datetime(self.zone.clone()), false)
                .ok()?
                .timestamp(),
            Kind::Rules(rules) => rules.next_after(time, &self.zone)?,
        };
        Some(next.as_millisecond())
    }
}

pub fn find_zone(name: &str) -> Result<TimeZone> {
    TimeZone::get(name)
        .ok()
        .with_context(|| format!("'{name}' is not a time zone such as Europe/Berlin"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In Berlin 02:00 to 03:00 is missing on 29 March 2026, and comes twice on 25 October.
    fn times(text: &str, after: &str, count: usize) -> String {
        let schedule = Schedule::parse(text, "Europe/Berlin").unwrap();
        let start = format!("2026-{after}Z").parse::<Timestamp>().unwrap();
        let occurrences =
            std::iter::successors(schedule.next_after(start.as_millisecond()), |last| {
                schedule.next_after(*last)
            });
        occurrences
            .take(count)
            .map(|time| crate::time_text(time)[5..16].to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn cron_runs_a_fixed_time_once_a_day_across_dst_changes() {
        assert_eq!(times("30 2 * * *", "03-28T00:00", 3), "03-28T01:30 03-29T01:00 03-30T00:30");
        assert_eq!(times("30 2 * * *", "10-24T00:00", 3), "10-24T00:30 10-25T00:30 10-26T01:30");
        assert_eq!(
            times("*/30 * * * *", "10-25T00:00", 4),
            "10-25T00:30 10-25T01:00 10-25T01:30 10-25T02:00"
        );
        assert_eq!(times("CRON_TZ=Asia/Tokyo 0 9 * * MON", "01-01T00:00", 1), "01-05T00:00");
    }

    #[test]
    fn an_rrule_follows_the_wall_clock_and_skips_a_missing_time() {
        let daily = "DTSTART;TZID=Europe/Berlin:20200105T023000 RRULE:FREQ=DAILY;INTERVAL=1";
        assert_eq!(times(daily, "03-28T00:00", 2), "03-28T01:30 03-30T00:30");
        assert_eq!(times(daily, "10-24T00:00", 3), "10-24T00:30 10-25T00:30 10-26T01:30");
        assert_eq!(times(daily, "10-25T01:10", 1), "10-26T01:30");
        assert_eq!(
            times(&format!("{daily};UNTIL=20260102T013000Z"), "01-01T00:00", 9),
            "01-01T01:30 01-02T01:30"
        );
        assert_eq!(
            times(&format!("{daily};UNTIL=20260102T013000"), "01-01T00:00", 9),
            "01-01T01:30"
        );
        assert_eq!(
            times(&format!("{daily} EXRULE:FREQ=WEEKLY;INTERVAL=1;BYDAY=SA,SU"), "01-02T00:00", 2),
            "01-02T01:30 01-05T01:30"
        );
        assert_eq!(
            times(
                "DTSTART:20260105T020000Z RRULE:FREQ=WEEKLY;INTERVAL=1;BYDAY=MO,TH;COUNT=3",
                "01-01T00:00",
                9
            ),
            "01-05T02:00 01-08T02:00 01-12T02:00"
        );
        assert_eq!(
            times("DTSTART:20000101T000300Z RRULE:FREQ=MINUTELY;INTERVAL=10", "06-01T00:00", 2),
            "06-01T00:03 06-01T00:13"
        );
    }

    #[test]
    fn a_minutely_rule_respects_its_days_and_hours() {
        let from = "DTSTART:20260101T000000Z RRULE:FREQ=MINUTELY;INTERVAL=30";
        assert_eq!(
            times(&format!("{from};BYDAY=MO;BYHOUR=3"), "01-01T00:00", 3),
            "01-05T03:00 01-05T03:30 01-12T03:00"
        );
        assert_eq!(
            times(&format!("{from};BYMONTHDAY=1;BYHOUR=2;COUNT=3"), "01-01T00:00", 9),
            "01-01T02:00 01-01T02:30 02-01T02:00"
        );
    }

    #[test]
    fn an_invalid_schedule_is_rejected_with_the_reason() {
        for (text, expected) in [
            ("61 * * * *", "not a cron line"),
            ("0 0 30 2 *", "never occurs"),
            ("TZ=Mars/Base 0 0 * * *", "'Mars/Base'"),
            ("DTSTART:20260105T020000Z RRULE:FREQ=DAILY EXRULE:FREQ=MINUTELY", "never occurs"),
            ("DTSTART:20260105T020000Z RRULE:FREQ=WEEKLY;BYDAY=MéO", "ASCII"),
            ("RRULE:FREQ=DAILY", "DTSTART"),
            ("DTSTART:20260105T020000 RRULE:FREQ=DAILY", "TZID"),
            ("DTSTART:20260105T020000Z RRULE:FREQ=SECONDLY", "SECONDLY"),
            ("DTSTART:20260105T020000Z RRULE:FREQ=DAILY;INTERVAL=0", "INTERVAL"),
            ("DTSTART:20260105T020000Z RRULE:FREQ=DAILY EXDATE:20260106T020000Z", "EXDATE"),
        ] {
            let error = format!("{:#}", Schedule::parse(text, "UTC").err().unwrap());
            assert!(error.contains(expected), "{error}");
        }
    }
}
