//! AWX's recurrence rules. They are evaluated in wall-clock time, which is passed to the rrule
//! crate as if it were UTC. Only the results are converted to the rule's time zone.

use std::cell::Cell;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use rrule::{Frequency, RRule, Tz, Unvalidated};

/// The most occurrences that one search for the next time may examine. It is enough for over four
/// months of excluded minutes.
const MAX_STEPS: usize = 400_000;

pub struct Rules {
    /// DTSTART. Like every `i64` time in this file, it is in seconds of wall-clock time.
    start: i64,
    included: Vec<Rule>,
    excluded: Vec<Rule>,
}

/// One RRULE or EXRULE. The rrule crate skips whole days if a MINUTELY rule has BYHOUR or BYMINUTE.
/// So the crate gets `simplified`, which lacks those parts and COUNT, and they are applied here
/// from `original`.
struct Rule {
    simplified: RRule<Unvalidated>,
    original: RRule<Unvalidated>,
}

impl Rule {
    fn allows(&self, time: i64) -> bool {
        let is_allowed = |allowed: &[u8], value: i64| {
            allowed.is_empty() || allowed.iter().any(|listed| i64::from(*listed) == value)
        };
        is_allowed(self.original.get_by_hour(), time.div_euclid(3600).rem_euclid(24))
            && is_allowed(self.original.get_by_minute(), time.div_euclid(60).rem_euclid(60))
    }
}

impl Rules {
    /// Returns the rules and the name of their time zone.
    pub fn parse(text: &str) -> Result<(Self, String)> {
        // The rrule crate slices text at byte offsets, which is safe only for ASCII.
        ensure!(text.is_ascii(), "an rrule has only ASCII in it");
        let (starts, lines): (Vec<_>, Vec<_>) =
            text.split_whitespace().partition(|line| line.starts_with("DTSTART"));
        let [start] = starts[..] else { bail!("an rrule needs one DTSTART") };
        let zoned = start.strip_prefix("DTSTART;TZID=").and_then(|rest| rest.rsplit_once(':'));
        let (zone_name, start) = zoned
            .or_else(|| Some(("UTC", start.strip_prefix("DTSTART:")?.strip_suffix('Z')?)))
            .context("DTSTART needs a TZID, or a Z at its end")?;
        let zone = super::find_zone(zone_name)?;
        let mut rules = Self {
            start: wall_clock_seconds(read_time(start)?)?,
            included: Vec::new(),
            excluded: Vec::new(),
        };
        for line in lines {
            let (list, rule) = match line.split_once(':') {
                Some(("RRULE", rule)) => (&mut rules.included, rule),
                Some(("EXRULE", rule)) => (&mut rules.excluded, rule),
                _ => bail!("'{line}' is neither an RRULE nor an EXRULE"),
            };
            list.push(read_rule(rule, rules.start, &zone).with_context(|| format!("'{line}'"))?);
        }
        ensure!(!rules.included.is_empty(), "it has no RRULE");
        let steps = Cell::new(0);
        rules.search(Timestamp::now(), &zone, &steps);
        ensure!(steps.get() <= MAX_STEPS, "it never occurs, or too much of it is excluded");
        Ok((rules, zone_name.into()))
    }

    pub fn next_after(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        self.search(time, zone, &Cell::new(0))
    }

    fn search(&self, time: Timestamp, zone: &TimeZone, steps: &Cell<usize>) -> Option<Timestamp> {
        let after = wall_clock_seconds(zone.to_datetime(time)).ok()?;
        let next_of_rule = |rule| {
            let mut excluded: Vec<_> = self
                .excluded
                .iter()
                .map(|rule| self.times(rule, after, steps).peekable())
                .collect();
            self.times(rule, after, steps).find_map(|candidate| {
                for times in &mut excluded {
                    while times.next_if(|time| *time < candidate).is_some() {}
                    if times.peek() == Some(&candidate) {
                        return None;
                    }
                }
                let wall_time = TimeZone::UTC.to_datetime(Timestamp::from_second(candidate).ok()?);
                let in_zone = zone.to_ambiguous_timestamp(wall_time);
                let exists = !matches!(in_zone.offset(), AmbiguousOffset::Gap { .. });
                in_zone
                    .earlier()
                    .ok()
                    .filter(|next| exists && *next > time && steps.get() <= MAX_STEPS)
            })
        };
        self.included.iter().filter_map(next_of_rule).min()
    }

    fn times<'a>(
        &self,
        rule: &'a Rule,
        after: i64,
        steps: &'a Cell<usize>,
    ) -> impl Iterator<Item = i64> + use<'a> {
        let simplified = &rule.simplified;
        let count = rule.original.get_count();
        let unit_seconds: i64 = match simplified.get_freq() {
            Frequency::Minutely => 60,
            Frequency::Hourly => 3600,
            Frequency::Daily => 86400,
            _ => 0,
        };
        let step = i64::from(simplified.get_interval()) * unit_seconds;
        // Skip ahead by whole intervals. Otherwise a MINUTELY rule would iterate through all the
        // years since its start.
        let skipped = (after - self.start)
            .checked_div(step)
            .filter(|_| count.is_none())
            .map_or(0, |steps| (steps - 1).max(0) * step);
        let set =
            as_utc(self.start + skipped).and_then(|start| simplified.clone().build(start).ok());
        let all =
            set.into_iter().flat_map(|set| (&set.limit()).into_iter()).map(|time| time.timestamp());
        all.take_while(|_| steps.replace(steps.get() + 1) < MAX_STEPS)
            .filter(|time| rule.allows(*time))
            .take(count.map_or(usize::MAX, |count| count as usize))
            .skip_while(move |time| *time <= after)
    }
}

fn read_rule(text: &str, start: i64, zone: &TimeZone) -> Result<Rule> {
    let until_in_wall_clock = |part: &str| {
        let Some(until) = part.strip_prefix("UNTIL=") else { return Ok(part.to_owned()) };
        let time = match until.strip_suffix('Z') {
            Some(utc) => zone.to_datetime(TimeZone::UTC.to_timestamp(read_time(utc)?)?),
            None => read_time(until)?,
        };
        Ok(format!("UNTIL={}Z", time.strftime("%Y%m%dT%H%M%S")))
    };
    let mut parts = text.split(';').map(until_in_wall_clock).collect::<Result<Vec<_>>>()?;
    let read = |parts: &[String]| {
        parts.join(";").parse::<RRule<Unvalidated>>().map_err(|error| anyhow!("{error}"))
    };
    let rule = read(&parts)?;
    ensure!(rule.get_freq() != Frequency::Secondly, "SECONDLY is too often");
    ensure!(rule.get_interval() > 0, "INTERVAL must be at least 1");
    ensure!(
        rule.get_count().is_none_or(|count| count <= 999 && rule.get_until().is_none()),
        "COUNT must be under 1000, and have no UNTIL beside it"
    );
    rule.clone()
        .validate(as_utc(start).context("DTSTART is out of range")?)
        .map_err(|error| anyhow!("{error}"))?;
    let applied_here: &[_] = if rule.get_freq() == Frequency::Minutely {
        &["COUNT=", "BYHOUR=", "BYMINUTE="]
    } else {
        &["COUNT="]
    };
    parts.retain(|part| !applied_here.iter().any(|key| part.to_uppercase().starts_with(key)));
    Ok(Rule { simplified: read(&parts)?, original: rule })
}

fn read_time(text: &str) -> Result<DateTime> {
    DateTime::strptime("%Y%m%dT%H%M%S", text)
        .ok()
        .with_context(|| format!("'{text}' is not a time such as 20260105T030000"))
}

fn wall_clock_seconds(time: DateTime) -> Result<i64> {
    Ok(TimeZone::UTC.to_timestamp(time)?.as_second())
}

fn as_utc(seconds: i64) -> Option<chrono::DateTime<Tz>> {
    Some(chrono::DateTime::from_timestamp(seconds, 0)?.with_timezone(&Tz::UTC))
}
