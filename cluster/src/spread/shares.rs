//! Dividing a Deployment's replicas between clusters.

use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};

/// A cluster and its claim: `CONTEXT=WEIGHT,min=N,max=N`.
#[derive(Clone, Debug)]
pub struct Destination {
    pub context: String,
    weight: u32,
    min: u32,
    max: u32,
}

impl FromStr for Destination {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |text: &str| {
            text.parse().ok().with_context(|| format!("'{text}' is not a whole number"))
        };
        let mut parts = text.split(',');
        let first = parts.next().unwrap_or_default();
        let (context, weight) = first.rsplit_once('=').unwrap_or((first, "1"));
        ensure!(!context.is_empty(), "it names no context");
        let mut own =
            Self { context: context.into(), weight: number(weight)?, min: 0, max: u32::MAX };
        for part in parts {
            match part.split_once('=') {
                Some(("min", count)) => own.min = number(count)?,
                Some(("max", count)) => own.max = number(count)?,
                _ => {
                    bail!("'{part}' is neither min=N nor max=N; each cluster has a --to of its own")
                }
            }
        }
        ensure!(own.min <= own.max, "its minimum is above its maximum");
        Ok(own)
    }
}

/// That `total` can be divided while every cluster is well.
pub fn check_bounds(total: u32, all: &[Destination]) -> Result<()> {
    let sum =
        |bound: fn(&Destination) -> u32| all.iter().map(|own| u64::from(bound(own))).sum::<u64>();
    let least = sum(|own| own.min);
    let most = sum(|own| own.max);
    ensure!(least <= total.into(), "it has {total} replicas, and the minimums add up to {least}");
    ensure!(most >= total.into(), "it has {total} replicas, and the maximums add up to {most}");
    Ok(())
}

/// What one cluster makes of a Deployment now.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub asked: u32,
    pub ready: u32,
    /// How many it can run, if it has refused more.
    pub room: Option<u32>,
    pub is_rolling: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allotment {
    pub share: u32,
    /// The Deployment's `replicas`.
    pub ask: u32,
}

/// Webster's method: each replica goes to the highest `weight / (2 * given + 1)`. Ties go to the
/// cluster with fewer, and then to the earlier.
fn divide(total: u32, all: &[Destination], rooms: &[u32]) -> Vec<u32> {
    let mut rows: Vec<_> = all
        .iter()
        .zip(rooms)
        .map(|(own, room)| (own, own.max.min(*room), own.min.min(*room)))
        .collect();
    for _ in rows.iter().map(|(.., given)| given).sum()..total {
        let claim =
            |own: &Destination, rival: u32| u128::from(own.weight) * (2 * u128::from(rival) + 1);
        let open = rows.iter_mut().filter(|(_, most, given)| given < most);
        let next = open.min_by(|(one, _, had), (other, _, has)| {
            claim(other, *had).cmp(&claim(one, *has)).then(had.cmp(has))
        });
        let Some((.., given)) = next else { break };
        *given += 1;
    }
    rows.into_iter().map(|(.., given)| given).collect()
}

/// `loads` has `None` for a cluster that is down.
pub fn allot(total: u32, all: &[Destination], loads: &[Option<Load>]) -> Vec<Allotment> {
    let rooms: Vec<_> =
        loads.iter().map(|load| load.map_or(0, |load| load.room.unwrap_or(u32::MAX))).collect();
    let shares = divide(total, all, &rooms);
    let lacks =
        |(share, load): (&u32, &Option<Load>)| share.saturating_sub(load.unwrap_or_default().ready);
    let mut lacking: u32 = shares.iter().zip(loads).map(lacks).sum();
    let allotment = |(index, (&share, load)): (usize, (&u32, &Option<Load>))| {
        let Some(load) = load else { return Allotment::default() };
        // A full cluster keeps the pods that it cannot place. They tell the next run that it is
        // still full, and start when it no longer is.
        let unbounded =
            rooms.iter().enumerate().map(|(own, room)| if own == index { u32::MAX } else { *room });
        let with_room = divide(total, all, &unbounded.collect::<Vec<_>>());
        let least = share.max(with_room.get(index).copied().unwrap_or_default());
        // A replica that works goes only when the one that takes its place is ready.
        let kept = load.ready.min(load.asked).saturating_sub(least).min(lacking);
        lacking -= kept;
        Allotment { share, ask: least + kept }
    };
    shares.iter().zip(loads).enumerate().map(allotment).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn destinations(text: &str) -> Vec<Destination> {
        text.split(' ').map(|one| one.parse().unwrap()).collect()
    }

    #[test]
    fn replicas_go_by_weight_within_the_bounds() {
        for (total, to, shares) in [
            (6, "a=2 b=1", &[4, 2][..]),
            (5, "a=1 b=2", &[2, 3]),
            (2, "a=2 b=1", &[1, 1]),
            (10, "a b c", &[4, 3, 3]),
            (9, "a=1,min=4,max=6 b=2,min=4,max=8", &[4, 5]),
            (50, "a c,max=20", &[30, 20]),
            (6, "standby=0 a=1,max=4", &[2, 4]),
            (0, "a b", &[0, 0]),
        ] {
            assert_eq!(divide(total, &destinations(to), &[u32::MAX; 3]), shares, "{to}");
        }
    }

    #[test]
    fn a_cluster_that_is_down_or_full_lends_its_share_and_gets_it_back() {
        let load = |asked, ready, room| Some(Load { asked, ready, room, is_rolling: false });
        for (loads, asks) in [
            ([load(4, 4, None), None], [6, 0]),
            ([load(6, 6, None), load(2, 0, None)], [6, 2]),
            ([load(6, 6, None), load(2, 1, None)], [5, 2]),
            ([load(6, 6, None), load(2, 2, None)], [4, 2]),
            ([load(4, 4, None), load(2, 1, Some(1))], [5, 2]),
            ([load(5, 5, None), load(2, 1, Some(1))], [5, 2]),
            ([load(6, 3, Some(3)), load(2, 0, Some(0))], [6, 3]),
            ([load(9, 0, None), load(9, 0, None)], [4, 2]),
        ] {
            let allotted = allot(6, &destinations("east=2 west=1"), &loads);
            assert_eq!(Vec::from_iter(allotted.iter().map(|own| own.ask)), asks);
        }
    }

    #[test]
    fn bounds_that_cannot_hold_are_refused() {
        for bad in ["=1", "a=x", "a=-1", "a=1,b=2", "a,min=3,max=2"] {
            assert!(bad.parse::<Destination>().is_err(), "{bad}");
        }
        let holds =
            |total| check_bounds(total, &destinations("a,min=2,max=3 b,min=1,max=2")).is_ok();
        assert_eq!([2, 3, 5, 6].map(holds), [false, true, true, false]);
    }
}
