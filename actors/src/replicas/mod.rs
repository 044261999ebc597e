//! Shares the work among replicas: one leads, and each has some shards of the claims.

mod digest;
mod member;
mod ownership;
mod roll;
mod shard;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

pub use self::digest::Digest;
pub use self::member::Member;
pub use self::ownership::Ownership;
pub use self::shard::{SHARDS, Shard};
use crate::env::Env;
use crate::kube::ordinal;
use crate::observer::Observer;
use crate::ports::cluster::{Among, ClusterError, Kind};
use crate::runtime::{Behavior, Ctx};
use crate::settings::LogLevel;

const DIGEST_INTERVAL: Duration = Duration::from_secs(2);
const CATCH_UP_POLL: Duration = Duration::from_millis(20);

pub struct Leases {
    env: Arc<Env>,
    /// It outlives the actor, so that a controller that stops can still hand over.
    member: Arc<Mutex<Member>>,
    has_begun: bool,
    /// The last failure that was logged.
    trouble: Option<ClusterError>,
}

impl Leases {
    pub fn new(env: Arc<Env>, member: Arc<Mutex<Member>>) -> Self {
        metrics::counter!(crate::meters::LEASE_LAPSES).increment(0);
        Self { env, member, has_begun: false, trouble: None }
    }
}

impl Behavior for Leases {
    const KIND: &'static str = "leases";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().leases.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        if !std::mem::replace(&mut self.has_begun, true) {
            ctx.perform(keep_digest(self.env.clone()), |_, (), _| {});
        }
        // A call that hangs must leave time for another before the Lease lapses.
        let (member, patience) = (self.member.clone(), self.env.settings().leases.duration / 3);
        let round = async move {
            let mut member = member.lock().await;
            let result = tokio::time::timeout(patience, member.round()).await;
            let result = result.unwrap_or_else(|_| Err(ClusterError::Unknown("the call timed out".to_owned())));
            (result.err(), member.won.take(), member.pause())
        };
        ctx.perform(round, |actor, (trouble, won, pause), ctx| {
            if let Some(error) = trouble.as_ref().filter(|_| trouble != actor.trouble) {
                tracing::warn!(%error, "cannot read or write the Leases; without them this replica does not act");
            }
            if let Some(lease_guard) = won {
                let env = actor.env.clone();
                let ready = async move { lease_guard.during(catch_up(&env)).await.map(|()| lease_guard.clone()) };
                ctx.perform(ready, |actor, lease_guard, _| {
                    if let Some(guard) = &lease_guard {
                        actor.env.lead(guard);
                    }
                });
            }
            ctx.wake_in(if trouble.is_some() { actor.env.settings().leases.poll_interval } else { pause });
            actor.trouble = trouble;
        });
    }
}

/// Waits until the index has every claim that the last leader made. Their pods would otherwise get a second node.
async fn catch_up(env: &Env) {
    let mut target = Some(u128::MAX);
    loop {
        let settings = env.settings();
        let mut latest = None;
        let note =
            |claim: serde_json::Value| latest = latest.max(ordinal(claim["metadata"]["resourceVersion"].as_str()));
        match env.kube.visit(Kind::NodeClaim, Among::All, note).await {
            Ok(()) => {
                // Other replicas go on writing, and a target that rose with them might never be reached.
                target = target.min(latest);
                let seen = async {
                    while env.latest_claim_version.get() < target {
                        tokio::time::sleep(CATCH_UP_POLL).await;
                    }
                };
                // A watch that has to list again never shows a claim that went meanwhile.
                if tokio::time::timeout(settings.leases.duration / 3, seen).await.is_ok() {
                    return tracing::info!("this replica leads");
                }
                tracing::warn!("the watch of claims is behind, so this replica does not lead yet");
            }
            Err(error) => {
                tracing::warn!(%error, "cannot list the claims, so this replica does not lead yet");
                tokio::time::sleep(settings.leases.poll_interval).await;
            }
        }
    }
}

async fn keep_digest(env: Arc<Env>) {
    loop {
        let has_readers = env.ownership.read(|ownership| ownership.peers.len() > 1);
        let digest = if has_readers { Some(Digest::of(&Observer(env.clone())).await) } else { None };
        env.digest.replace(digest.map(|digest| serde_json::json!(digest).to_string()));
        tokio::time::sleep(DIGEST_INTERVAL).await;
    }
}
