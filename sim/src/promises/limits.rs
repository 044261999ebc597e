//! No launch takes a pool, or all pools together, over a limit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::oracle::{budgets, sizes};
use super::records::{Amounts, Claim, amounts};
use super::{Allowance, Allowances, Check, Step, Verdict, World};
use crate::aws::{Happening, Machine};
use crate::cluster::is_deleting;

/// A claim that was made under earlier limits may be launched for as long as its token lives.
const EARLIER_LIMITS_LAST: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Limits {
    /// By pool, the most initialized nodes that it has had, which is the most that a budget can have been a share of.
    peaks: BTreeMap<String, u64>,
}

/// What counts against a limit once a new instance runs, that one included.
#[derive(Default)]
struct Usage {
    all: Amounts,
    /// Without the nodes that a move makes surplus.
    lasting: Amounts,
}

impl Check for Limits {
    fn check(&mut self, step: Step<'_>, world: &World<'_>, allowances: &mut Allowances) -> Verdict {
        if let Some((claim, _)) = step.claim(world).filter(|(claim, _)| claim.initialized_at == Some(world.now)) {
            let nodes = world.records.claims_of(&claim.pool).filter(|own| own.initialized_at.is_some()).count();
            let peak = self.peaks.entry(claim.pool.clone()).or_default();
            *peak = (*peak).max(nodes as u64);
        }
        let Step::Cloud(Happening::Launched(launched)) = step else { return Ok(()) };
        let Some(launch) = Launch::of(launched, world) else { return Ok(()) };
        if launch.is_replacement {
            self.judge_wave(world).map_err(|excess| format!("with {}, {excess}", launched.id))?;
        }

        let of_cluster = sizes::cluster_limits(&world.conditions.settings);
        if !of_cluster.is_empty() {
            let verdict = launch.judge(&launch.usage(|_| true, world), &of_cluster, allowances);
            verdict.map_err(|excess| format!("with {}, the cluster {excess}", launched.id))?;
        }

        let pool = launched.pool();
        let present = amounts(&world.records.spec_of(pool)["limits"]);
        if present.is_empty() {
            return Ok(());
        }
        let usage = launch.usage(|machine| machine.pool() == pool, world);
        let Err(excess) = launch.judge(&usage, &present, allowances) else { return Ok(()) };
        // A claim that was planned before an outage is created after it.
        let was_cut_off = Some(launch.decided_at) <= world.conditions.cut_off_at;
        let oldest = world.ago(EARLIER_LIMITS_LAST);
        let from = if was_cut_off { oldest } else { launch.decided_at.max(oldest) };
        let mut earlier = world.records.specs_since(pool, from);
        if earlier.any(|spec| launch.judge(&usage, &amounts(&spec["limits"]), allowances).is_ok()) {
            allowances.count(Allowance::EarlierLimit, &launched.id);
            return Ok(());
        }
        Err(format!("with {}, pool {pool} {excess}", launched.id))
    }
}

impl Limits {
    /// Replacements may overshoot a limit, so no more moves may boot theirs at once than the budgets let nodes go. One
    /// move may merge more nodes than that, which then go in turn.
    fn judge_wave(&self, world: &World<'_>) -> Verdict {
        let records = world.records;
        // By pool, the ids of the moves, and when the first began.
        let mut waves = BTreeMap::<&str, (BTreeSet<&str>, Timestamp)>::new();
        for own in records.moves.under_way_since(world.now) {
            let new = Vec::from_iter(records.claims_named(&own.new).filter(|claim| !claim.is_retiring()));
            if new.len() < own.stated.count || new.iter().all(|claim| claim.initialized_at.is_some()) {
                continue;
            }
            for old in records.claims_named(&own.stated.claims).filter(|old| !old.is_retiring()) {
                let (ids, began_at) = waves.entry(&old.pool).or_insert((BTreeSet::new(), own.began_at));
                ids.insert(&own.stated.id);
                *began_at = own.began_at.min(*began_at);
            }
        }
        for (pool, (ids, began_at)) in waves {
            // A claim that was planned before an outage is created after it.
            let from = began_at.checked_sub(world.deciding_time() + EARLIER_LIMITS_LAST).unwrap_or(began_at);
            let nodes = self.peaks.get(pool).copied().unwrap_or(0);
            let allowed = records.specs_since(pool, from).map(|spec| budgets::most_allowed(spec, nodes)).max();
            if let Some(allowed) = allowed.filter(|allowed| ids.len() as u64 > *allowed) {
                let count = ids.len();
                return Err(format!("pool {pool} has {count} moves at once, where its budgets allow {allowed}"));
            }
        }
        Ok(())
    }
}

struct Launch<'a> {
    id: &'a str,
    is_replacement: bool,
    /// The earliest state of the cluster on which its claim may have been decided.
    decided_at: Timestamp,
}

impl<'a> Launch<'a> {
    /// `None` if no claim leads to it, which is for `crash-only` to judge.
    fn of(machine: &'a Machine, world: &World<'_>) -> Option<Self> {
        let claimed_at = world.records.recorded_on(machine).map(|claim| claim.created_at).min()?;
        Some(Self {
            id: &machine.id,
            is_replacement: world.records.recorded_on(machine).any(|claim| claim.replaces.is_some()),
            decided_at: claimed_at.checked_sub(world.deciding_time()).unwrap_or(claimed_at),
        })
    }

    fn usage(&self, counts: impl Fn(&Machine) -> bool, world: &World<'_>) -> Usage {
        let records = world.records;
        let moves = records.moves.under_way_since(self.decided_at);
        let replaced = BTreeSet::from_iter(moves.flat_map(|own| &own.stated.claims));
        // A replacement need not count the nodes that it replaces. Any other claim need not count later replacements.
        let is_surplus = |claim: &Claim| match self.is_replacement {
            true => replaced.contains(&claim.name),
            false => claim.replaces.is_some() && claim.created_at >= self.decided_at,
        };
        // A node that lost its claim while it was being drained is given another, which an earlier decision could not count.
        let is_leaving =
            |machine: &Machine| records.nodes.get(&machine.node_name).is_some_and(|node| is_deleting(&node.object));
        let (mut usage, mut undealt) = (Usage::default(), BTreeMap::<_, usize>::new());
        for machine in records.machines.values().filter(|machine| counts(machine)) {
            let claims = match records.claim_of(machine) {
                Some(claim) if claim.is_deleting() => continue,
                Some(claim) if claim.created_at >= self.decided_at && is_leaving(machine) => continue,
                Some(claim) => vec![claim],
                None => records.recorded_on(machine).collect(),
            };
            // A batch that has lost a claim has an instance too many, which belongs to no pool.
            let counted = undealt.entry(claims.first().map(|claim| &claim.name)).or_default();
            *counted += 1;
            if *counted > claims.len() {
                continue;
            }
            let size = self.size_of(machine, world);
            sizes::add(&mut usage.all, &size);
            if !claims.into_iter().all(is_surplus) {
                sizes::add(&mut usage.lasting, &size);
            }
        }
        usage
    }

    /// A node counts for what it reports, if it had done so when the launch was decided.
    fn size_of(&self, machine: &Arc<Machine>, world: &World<'_>) -> Amounts {
        let mut size = sizes::nominal(&machine.kind);
        let least = sizes::least_memory(&machine.kind, &world.conditions.settings, world.records.least_memory_share);
        size.insert("memory".to_owned(), least);
        if let Some(node) = world.records.nodes.get(&machine.node_name).filter(|node| node.joined_at < self.decided_at)
        {
            size.extend(node.capacity().into_iter().filter(|(_, amount)| *amount > 0));
        }
        size
    }

    /// Nodes that are being replaced may take the usage up to twice the limit. The others must stay within it.
    fn judge(&self, usage: &Usage, limits: &Amounts, allowances: &mut Allowances) -> Verdict {
        let complaint = |(name, amount, limit): (&str, i64, i64)| {
            format!("has {}, and its limit is {}", sizes::describe(name, amount), sizes::describe(name, limit))
        };
        if let Some(excess) = sizes::excess(&usage.lasting, limits) {
            return Err(complaint(excess));
        }
        for (name, limit) in limits {
            let amount = usage.all.get(name).copied().unwrap_or(0);
            if amount > *limit
                && !allowances.covers(Allowance::Overshoot, self.id, amount.abs_diff(*limit), limit.unsigned_abs())
            {
                return Err(complaint((name, amount, *limit)) + ", the nodes that are being replaced included");
            }
        }
        Ok(())
    }
}
