//! AWX's recurrence rules. They run on the wall clock, which the rrule crate is told is UTC; only
//! their results are put into the zone.

use std::cell::Cell;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use rrule::{Frequency, RRule, Tz, Unvalidated};

/// How many times may be looked at in search of the next: over four months of excluded minutes.
const MOST_STEPS: usize = 400_000;

pub struct Rules {
    /// Like every time here, in seconds of the wall clock.
    start: i64,
    included: Vec<Rule>,
    excluded: Vec<Rule>,
}

/// The crate skips whole days if a rule by the minute has hours or minutes, so those are applied here.
struct Rule {
    plain: RRule<Unvalidated>,
    whole: RRule<Unvalidated>,
}

impl Rule {
    fn allows(&self, time: i64) -> bool {
        let fits = |allowed: &[u8], value: i64| {
            allowed.is_empty() || allowed.iter().any(|own| i64::from(*own) == value)
        };
        fits(self.whole.get_by_hour(), time.div_euclid(3600).rem_euclid(24))
            && fits(self.whole.get_by_minute(), time.div_euclid(60).rem_euclid(60))
    }
}

impl Rules {
    /// Also gives the name of their zone.
    pub fn parse(text: &str) -> Result<(Self, String)> {
        // The rrule crate cuts text at byte offsets.
        ensure!(text.is_ascii(), "an rrule has only ASCII in it");
        let (starts, lines): (Vec<_>, Vec<_>) =
            text.split_whitespace().partition(|line| line.starts_with("DTSTART"));
        let [start] = starts[..] else { bail!("an rrule needs one DTSTART") };
        let zoned = start.strip_prefix("DTSTART;TZID=").and_then(|rest| rest.rsplit_once(':'));
        let (zone_name, start) = zoned
            .or_else(|| Some(("UTC", start.strip_prefix("DTSTART:")?.strip_suffix('Z')?)))
            .context("DTSTART needs a TZID, or a Z at its end")?;
        let zone = super::find_zone(zone_name)?;
        let mut rules =
            Self { start: wall(read_time(start)?)?, included: Vec::new(), excluded: Vec::new() };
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
        ensure!(steps.get() <= MOST_STEPS, "it never comes, or too much of it is excluded");
        Ok((rules, zone_name.into()))
    }

    pub fn next_after(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        self.search(time, zone, &Cell::new(0))
    }

    fn search(&self, time: Timestamp, zone: &TimeZone, steps: &Cell<usize>) -> Option<Timestamp> {
        let after = wall(zone.to_datetime(time)).ok()?;
        let first_of = |rule| {
            let mut excluded: Vec<_> = self
                .excluded
                .iter()
                .map(|rule| self.times(rule, after, steps).peekable())
                .collect();
            self.times(rule, after, steps).find_map(|candidate| {
                for times in &mut excluded {
                    while times.next_if(|time| *time < candidate).is_some() {}
                    (times.peek() != Some(&candidate)).then_some(())?;
                }
                let placed = zone.to_ambiguous_timestamp(
                    TimeZone::UTC.to_datetime(Timestamp::from_second(candidate).ok()?),
                );
                let exists = !matches!(placed.offset(), AmbiguousOffset::Gap { .. });
                placed
                    .earlier()
                    .ok()
                    .filter(|next| exists && *next > time && steps.get() <= MOST_STEPS)
            })
        };
        self.included.iter().filter_map(first_of).min()
    }

    fn times<'a>(
        &self,
        rule: &'a Rule,
        after: i64,
        steps: &'a Cell<usize>,
    ) -> impl Iterator<Item = i64> + use<'a> {
        let plain = &rule.plain;
        let count = rule.whole.get_count();
        let step = i64::from(plain.get_interval())
            * match plain.get_freq() {
                Frequency::Minutely => 60,
                Frequency::Hourly => 3600,
                Frequency::Daily => 86400,
                _ => 0,
            };
        // Whole steps are skipped, or a rule by the minute would count through all the years since its start.
        let skipped = (after - self.start)
            .checked_div(step)
            .filter(|_| count.is_none())
            .map_or(0, |steps| (steps - 1).max(0) * step);
        let set = as_utc(self.start + skipped).and_then(|start| plain.clone().build(start).ok());
        let all =
            set.into_iter().flat_map(|set| (&set.limit()).into_iter()).map(|time| time.timestamp());
        (all.take_while(|_| steps.replace(steps.get() + 1) < MOST_STEPS)
            .filter(|time| rule.allows(*time)))
        .take(count.map_or(usize::MAX, |count| count as usize))
        .skip_while(move |time| *time <= after)
    }
}

fn read_rule(text: &str, start: i64, zone: &TimeZone) -> Result<Rule> {
    let on_the_wall = |part: &str| {
        let Some(until) = part.strip_prefix("UNTIL=") else { return Ok(part.to_owned()) };
        let time = match until.strip_suffix('Z') {
            Some(utc) => zone.to_datetime(TimeZone::UTC.to_timestamp(read_time(utc)?)?),
            None => read_time(until)?,
        };
        Ok(format!("UNTIL={}Z", time.strftime("%Y%m%dT%H%M%S")))
    };
    let mut parts = text.split(';').map(on_the_wall).collect::<Result<Vec<_>>>()?;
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
    let own: &[_] = if rule.get_freq() == Frequency::Minutely {
        &["COUNT=", "BYHOUR=", "BYMINUTE="]
    } else {
        &["COUNT="]
    };
    parts.retain(|part| !own.iter().any(|key| part.to_uppercase().starts_with(key)));
    Ok(Rule { plain: read(&parts)?, whole: rule })
}

fn read_time(text: &str) -> Result<DateTime> {
    DateTime::strptime("%Y%m%dT%H%M%S", text)
        .ok()
        .with_context(|| format!("'{text}' is not a time such as 20260105T030000"))
}

fn wall(time: DateTime) -> Result<i64> {
    Ok(TimeZone::UTC.to_timestamp(time)?.as_second())
}

fn as_utc(seconds: i64) -> Option<chrono::DateTime<Tz>> {
    Some(chrono::DateTime::from_timestamp(seconds, 0)?.with_timezone(&Tz::UTC))
}
