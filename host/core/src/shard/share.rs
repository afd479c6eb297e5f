//! Which shards a replica should hold. Each works that out for itself from the Leases, and all get the same answer.

use std::cmp::Reverse;

/// `holders` has, for each shard, the replica that holds its Lease. `replicas` are those that want a share.
///
/// A replica keeps what it has as far as it can, so one that joins or leaves moves no more shards than it must.
pub fn fair_share(holders: &[Option<&str>], replicas: &[&str], replica: &str) -> Vec<u8> {
    let held_by =
        |holder: Option<&str>| (0..).zip(holders).filter(|(_, it)| **it == holder).map(|(shard, _)| shard).collect();
    let mut holdings: Vec<(&str, Vec<u8>)> = replicas.iter().map(|name| (*name, held_by(Some(name)))).collect();
    // If the shards do not divide evenly, those that hold the most already get one more.
    holdings.sort_by_key(|(name, shards)| (Reverse(shards.len()), *name));

    let free: Vec<u8> = held_by(None);
    let mut free = free.into_iter();
    for (rank, (name, mut shards)) in holdings.into_iter().enumerate() {
        let share = holders.len() / replicas.len() + usize::from(rank < holders.len() % replicas.len());
        shards.truncate(share);
        shards.extend(free.by_ref().take(share - shards.len()));
        if name == replica {
            return shards;
        }
    }
    Vec::new()
}
