//! How many forks and connections fit in this process's limits.

use nix::sys::resource::{Resource, getrlimit};

/// Each fork is a thread.
pub const MAX_FORKS: usize = 1024;
/// The stack size of a thread that renders templates, which recurse. Only the pages that are used
/// take memory.
pub const THREAD_STACK_BYTES: usize = 16 << 20;
/// An idle SSH connection takes about a quarter of a megabyte.
const MAX_CONNECTIONS: usize = 1000;

/// File descriptors set aside for the standard streams, the runtime, logs and the files that the
/// command itself reads.
const RESERVED_FILES: usize = 64;
/// File descriptors for a fork's shell, a second shell for a transfer, the file that it sends and a
/// lookup's program.
const FILES_PER_FORK: usize = 10;
/// Address space for a thread's stack, its allocator's arena and the stack of a large template.
/// Little of it is ever in memory.
const ADDRESS_SPACE_PER_FORK: usize = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// How many hosts may be at work at once.
    pub forks: usize,
    /// How many connections may be open.
    pub connections: usize,
    /// How many file descriptors the open connections may hold in total.
    pub connection_files: usize,
}

impl Capacity {
    pub fn of_process(wanted_forks: usize) -> Self {
        let limit = |resource| {
            let soft = getrlimit(resource).ok().and_then(|(soft, _)| usize::try_from(soft).ok());
            soft.unwrap_or(usize::MAX)
        };
        Self::within(wanted_forks, limit(Resource::RLIMIT_NOFILE), limit(Resource::RLIMIT_AS))
    }

    fn within(wanted_forks: usize, files: usize, address_space: usize) -> Self {
        let files = files.saturating_sub(RESERVED_FILES);
        // A third of the files is left for connections that are kept between tasks.
        let forks = wanted_forks
            .min(files / 3 * 2 / FILES_PER_FORK)
            .min(address_space / ADDRESS_SPACE_PER_FORK)
            .clamp(1, MAX_FORKS);
        Self {
            forks,
            connections: MAX_CONNECTIONS,
            connection_files: files.saturating_sub(forks * FILES_PER_FORK),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_limit_of_files_leaves_room_for_the_default_forks() {
        let capacity = Capacity::within(50, 1024, usize::MAX);
        assert_eq!((capacity.forks, capacity.connection_files), (50, 460));
    }

    #[test]
    fn each_limit_lowers_the_forks_but_never_below_one() {
        assert_eq!(Capacity::within(5000, 1024, usize::MAX).forks, 64);
        assert_eq!(Capacity::within(5000, usize::MAX, usize::MAX).forks, MAX_FORKS);
        assert_eq!(Capacity::within(50, usize::MAX, 1 << 30).forks, 4);
        assert_eq!(Capacity::within(50, 0, 0).forks, 1);
    }
}
