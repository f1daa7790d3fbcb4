//! The times that `file` gives to a path.

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;

use super::path_info::{Entry, PATHS_PER_COMMAND, Time};
use super::registered_diff::StateDiff;
use crate::Call;
use crate::arguments::NamedText;
use crate::program::command_line;

#[derive(Clone, Copy)]
pub(super) enum Stamp {
    Modified,
    Accessed,
}

impl Stamp {
    fn of(self, entry: &Entry) -> &Time {
        match self {
            Self::Modified => &entry.modified,
            Self::Accessed => &entry.accessed,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Modified => "mtime",
            Self::Accessed => "atime",
        }
    }

    fn touch_option(self) -> &'static str {
        match self {
            Self::Modified => "-m",
            Self::Accessed => "-a",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WantedTime {
    Preserve,
    Now,
    /// A time in the host's time zone.
    At(DateTime),
}

/// Sets the times of every entry. Returns whether any of them changed.
pub(super) async fn set_times(
    call: &Call<'_>,
    entries: &[Entry],
    modified: WantedTime,
    accessed: WantedTime,
) -> Result<bool> {
    // A user who does not own a file may only set both of its times to now, and only at once.
    if modified == accessed {
        return modified.apply(call, &[Stamp::Modified, Stamp::Accessed], entries).await;
    }
    let was_modified = modified.apply(call, &[Stamp::Modified], entries).await?;
    Ok(accessed.apply(call, &[Stamp::Accessed], entries).await? || was_modified)
}

impl WantedTime {
    pub fn parse(argument: NamedText<'_>, format: &str, default: &str) -> Result<Self> {
        Ok(match argument.text.unwrap_or(default) {
            "preserve" => Self::Preserve,
            "now" => Self::Now,
            text => {
                let name = argument.name;
                let read = strtime::parse(format, text).and_then(|parts| parts.to_datetime());
                Self::At(
                    read.with_context(|| format!("{name} {text} does not have the form {format}"))?,
                )
            }
        })
    }

    fn is_met_by(self, current: &Time) -> bool {
        match self {
            Self::Preserve => true,
            Self::Now => false,
            Self::At(moment) => {
                current.seconds.fract() == 0.0
                    && moment.strftime("%F %T").to_string() == current.local
            }
        }
    }

    /// Gives this time to every entry, as each of `stamps`. Returns whether any entry had another.
    async fn apply(self, call: &Call<'_>, stamps: &[Stamp], entries: &[Entry]) -> Result<bool> {
        let is_outdated =
            |entry: &&Entry| !stamps.iter().all(|stamp| self.is_met_by(stamp.of(entry)));
        let paths: Vec<_> = entries.iter().filter(is_outdated).map(|entry| &entry.path).collect();
        let mut touch =
            command_line!["touch", "-c"].args(stamps.iter().map(|stamp| stamp.touch_option()));
        if let Self::At(moment) = self {
            touch = touch.arg("-t").arg(moment.strftime("%Y%m%d%H%M.%S"));
        }
        for chunk in paths.chunks(PATHS_PER_COMMAND) {
            call.change(&touch.clone().args(chunk)).await?;
        }
        Ok(!paths.is_empty())
    }

    /// Records the old and the new time of `entry`, in seconds since 1970, if they differ.
    pub async fn record(
        self,
        call: &Call<'_>,
        stamp: Stamp,
        entry: &Entry,
        diff: &mut StateDiff,
    ) -> Result<()> {
        let current = stamp.of(entry);
        if self.is_met_by(current) {
            return Ok(());
        }
        let seconds = match self {
            // Only the host knows its time zone.
            Self::At(moment) => {
                let date = command_line!["date", "-d", moment.strftime("%F %T"), "+%s"];
                call.query(&date).await?.stdout.trim().parse().ok()
            }
            _ => Some(Timestamp::now().as_duration().as_secs_f64()),
        };
        diff.record(stamp.name(), current.seconds, seconds);
        Ok(())
    }
}
