//! Dividing a Deployment's replicas between clusters.

use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};

/// A cluster with its weight and bounds: `CONTEXT=WEIGHT,min=N,max=N`.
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
        let mut destination =
            Self { context: context.into(), weight: number(weight)?, min: 0, max: u32::MAX };
        for part in parts {
            match part.split_once('=') {
                Some(("min", count)) => destination.min = number(count)?,
                Some(("max", count)) => destination.max = number(count)?,
                _ => {
                    bail!("'{part}' is neither min=N nor max=N; each cluster has a --to of its own")
                }
            }
        }
        ensure!(destination.min <= destination.max, "its minimum is above its maximum");
        Ok(destination)
    }
}

/// Checks that `total` can be divided within the bounds while every cluster is healthy.
pub fn check_bounds(total: u32, destinations: &[Destination]) -> Result<()> {
    let sum = |bound: fn(&Destination) -> u32| {
        destinations.iter().map(|destination| u64::from(bound(destination))).sum::<u64>()
    };
    let least = sum(|destination| destination.min);
    let most = sum(|destination| destination.max);
    ensure!(least <= total.into(), "it has {total} replicas, and the minimums add up to {least}");
    ensure!(most >= total.into(), "it has {total} replicas, and the maximums add up to {most}");
    Ok(())
}

/// The current state of a Deployment in one cluster.
#[derive(Clone, Copy, Default)]
pub struct ReplicaStatus {
    pub requested: u32,
    pub ready: u32,
    /// How many replicas the cluster can run, if it has refused more.
    pub capacity: Option<u32>,
    pub is_rolling: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allocation {
    pub share: u32,
    /// The value to set as the Deployment's `replicas`.
    pub replicas: u32,
}

/// Divides `total` by Webster's method: each replica goes to the cluster with the highest
/// `weight / (2 * given + 1)`. Ties go to the cluster with fewer replicas, and then to the earlier
/// one.
fn divide(total: u32, destinations: &[Destination], capacities: &[u32]) -> Vec<u32> {
    let mut rows: Vec<_> = destinations
        .iter()
        .zip(capacities)
        .map(|(destination, capacity)| {
            (destination, destination.max.min(*capacity), destination.min.min(*capacity))
        })
        .collect();
    for _ in rows.iter().map(|(.., given)| given).sum()..total {
        let priority = |destination: &Destination, rival_given: u32| {
            u128::from(destination.weight) * (2 * u128::from(rival_given) + 1)
        };
        let open = rows.iter_mut().filter(|(_, max, given)| given < max);
        let next = open.min_by(|(left, _, left_given), (right, _, right_given)| {
            priority(right, *left_given)
                .cmp(&priority(left, *right_given))
                .then(left_given.cmp(right_given))
        });
        let Some((.., given)) = next else { break };
        *given += 1;
    }
    rows.into_iter().map(|(.., given)| given).collect()
}

/// Decides each cluster's share and replicas. `statuses` has `None` for a cluster that is down.
pub fn allocate(
    total: u32,
    destinations: &[Destination],
    statuses: &[Option<ReplicaStatus>],
) -> Vec<Allocation> {
    let capacities: Vec<_> = statuses
        .iter()
        .map(|status| status.map_or(0, |status| status.capacity.unwrap_or(u32::MAX)))
        .collect();
    let shares = divide(total, destinations, &capacities);
    let unready = |(share, status): (&u32, &Option<ReplicaStatus>)| {
        share.saturating_sub(status.unwrap_or_default().ready)
    };
    let mut total_unready: u32 = shares.iter().zip(statuses).map(unready).sum();
    let allocation = |(index, (&share, status)): (usize, (&u32, &Option<ReplicaStatus>))| {
        let Some(status) = status else { return Allocation::default() };
        // A full cluster keeps the pods that it cannot schedule. They show the next run that it is
        // still full, and they start when it has capacity again.
        let unbounded = capacities
            .iter()
            .enumerate()
            .map(|(other, capacity)| if other == index { u32::MAX } else { *capacity });
        let if_unbounded = divide(total, destinations, &unbounded.collect::<Vec<_>>());
        let least = share.max(if_unbounded.get(index).copied().unwrap_or_default());
        // A ready replica is removed only when the one that replaces it is ready.
        let kept = status.ready.min(status.requested).saturating_sub(least).min(total_unready);
        total_unready -= kept;
        Allocation { share, replicas: least + kept }
    };
    shares.iter().zip(statuses).enumerate().map(allocation).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn destinations(text: &str) -> Vec<Destination> {
        text.split(' ').map(|spec| spec.parse().unwrap()).collect()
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
    fn the_share_of_a_down_or_full_cluster_moves_to_others_and_back() {
        let status = |requested, ready, capacity| {
            Some(ReplicaStatus { requested, ready, capacity, is_rolling: false })
        };
        for (statuses, expected) in [
            ([status(4, 4, None), None], [6, 0]),
            ([status(6, 6, None), status(2, 0, None)], [6, 2]),
            ([status(6, 6, None), status(2, 1, None)], [5, 2]),
            ([status(6, 6, None), status(2, 2, None)], [4, 2]),
            ([status(4, 4, None), status(2, 1, Some(1))], [5, 2]),
            ([status(5, 5, None), status(2, 1, Some(1))], [5, 2]),
            ([status(6, 3, Some(3)), status(2, 0, Some(0))], [6, 3]),
            ([status(9, 0, None), status(9, 0, None)], [4, 2]),
        ] {
            let allocations = allocate(6, &destinations("east=2 west=1"), &statuses);
            assert_eq!(
                Vec::from_iter(allocations.iter().map(|allocation| allocation.replicas)),
                expected
            );
        }
    }

    #[test]
    fn impossible_bounds_are_refused() {
        for bad in ["=1", "a=x", "a=-1", "a=1,b=2", "a,min=3,max=2"] {
            assert!(bad.parse::<Destination>().is_err(), "{bad}");
        }
        let is_valid =
            |total| check_bounds(total, &destinations("a,min=2,max=3 b,min=1,max=2")).is_ok();
        assert_eq!([2, 3, 5, 6].map(is_valid), [false, true, true, false]);
    }
}
