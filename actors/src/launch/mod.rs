//! The launcher: gathers claims with equal orders into batches, and sees each batch through to a known outcome.

mod batch;
pub mod order;
pub mod record;
mod spot;
mod user_data;

use std::collections::BTreeMap;
use std::sync::Arc;

use fleetwright_engine::model::Claim;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};

use self::batch::Settlement;
use self::order::Prepared;
use self::record::{Batch, Launched, Order, Record};
use crate::aws::unless;
use crate::env::Env;
use crate::ports::cloud::{CloudResult, FleetError, LaunchTemplate};
use crate::runtime::{Behavior, Ctx, Reply};

pub const TEMPLATE_NOT_FOUND: &str = "InvalidLaunchTemplateName.NotFoundException";

pub enum Message {
    /// For a claim without an open record.
    Launch(Arc<Claim>, Prepared, Reply<Verdict>),
    /// For a claim with one: the batch's id, the batch and the claim's name.
    Settle(String, Batch, String, Reply<Verdict>),
}

/// What a batch came to for one of its members.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub batch: String,
    pub outcome: Outcome,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Launched(Launched),
    /// EC2 gave this claim no instance, for these reasons.
    Refused(Vec<FleetError>),
    /// Nothing was asked of EC2, and the claim may join another batch.
    Abandoned(String),
}

type Waiter = (String, Reply<Verdict>);
type TemplateCreation = Shared<LocalBoxFuture<'static, CloudResult<()>>>;

#[derive(Default)]
struct Gathering {
    templates: BTreeMap<String, LaunchTemplate>,
    claims: Vec<(Arc<Claim>, Reply<Verdict>)>,
}

pub struct Launcher {
    env: Arc<Env>,
    gathering: BTreeMap<Order, Gathering>,
    /// By batch. A claim that asks again about a batch in flight waits here, and starts no second call.
    in_flight: BTreeMap<String, Vec<Waiter>>,
    /// The launch templates that exist or are being made.
    templates: BTreeMap<String, TemplateCreation>,
}

impl Behavior for Launcher {
    const KIND: &'static str = "launcher";
    type Message = Message;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        for (order, Gathering { templates, mut claims }) in std::mem::take(&mut self.gathering) {
            let creations: Vec<_> =
                templates.into_iter().map(|(name, template)| self.ensure_template(name, template)).collect();
            while !claims.is_empty() {
                let members = claims.drain(..claims.len().min(self.env.settings.launcher.max_batch)).collect();
                self.open(order.clone(), members, creations.clone(), ctx);
            }
        }
    }

    fn handle(&mut self, message: Message, ctx: &mut Ctx<'_, Self>) {
        match message {
            Message::Launch(claim, Prepared { order, templates }, reply) => {
                let gathering = self.gathering.entry(order).or_default();
                gathering.templates = templates;
                gathering.claims.push((claim, reply));
                ctx.wake_in(self.env.settings.launcher.batch_window);
            }
            Message::Settle(id, batch, claim, reply) => {
                if let Some(waiters) = self.in_flight.get_mut(&id) {
                    waiters.retain(|(_, reply)| !reply.is_closed());
                    return waiters.push((claim, reply));
                }
                self.in_flight.insert(id.clone(), vec![(claim, reply)]);
                let (env, key, order) = (self.env.clone(), id.clone(), batch.order.clone());
                let work = async move { batch::recover(&env, &key, &batch).await };
                ctx.perform(work, move |launcher, settlement, _| launcher.close(&id, &order, &settlement));
            }
        }
    }
}

impl Launcher {
    pub fn new(env: Arc<Env>) -> Self {
        Self { env, gathering: BTreeMap::new(), in_flight: BTreeMap::new(), templates: BTreeMap::new() }
    }

    /// A template's name is the hash of its content, so one that exists already is the one wanted.
    fn ensure_template(&mut self, name: String, template: LaunchTemplate) -> TemplateCreation {
        if let Some(known) = self.templates.get(&name).filter(|known| known.peek().is_none_or(Result::is_ok)) {
            return known.clone();
        }
        let (env, key) = (self.env.clone(), name.clone());
        let create = async move {
            let created = env.aws.call(|cloud| cloud.create_launch_template(&name, &template)).await;
            unless("InvalidLaunchTemplateName.AlreadyExistsException", created)
        };
        let creation = create.boxed_local().shared();
        self.templates.insert(key, creation.clone());
        creation
    }

    fn open(
        &mut self,
        order: Order,
        members: Vec<(Arc<Claim>, Reply<Verdict>)>,
        templates: Vec<TemplateCreation>,
        ctx: &mut Ctx<'_, Self>,
    ) {
        let id = format!("fleetwright-{}", self.env.random_name(24));
        let next_attempt =
            |claim: &Claim| Record::of(&claim.object).ok().flatten().map_or(1, |last| last.attempt.saturating_add(1));
        let attempts = members.iter().map(|(claim, _)| (claim.name.to_string(), next_attempt(claim))).collect();
        let batch = Batch { opened_at: self.env.now(), members: attempts, order: order.clone() };
        let (claims, waiters): (Vec<_>, _) =
            members.into_iter().map(|(claim, reply)| (claim.clone(), (claim.name.to_string(), reply))).unzip();
        self.in_flight.insert(id.clone(), waiters);
        let (env, key) = (self.env.clone(), id.clone());
        let work = async move {
            match futures::future::try_join_all(templates).await {
                Ok(_) => batch::launch(&env, &key, &batch, &claims).await,
                Err(error) => Settlement::without_template(error),
            }
        };
        ctx.perform(work, move |launcher, settlement, _| launcher.close(&id, &order, &settlement));
    }

    fn close(&mut self, id: &str, order: &Order, settlement: &Settlement) {
        if settlement.lacks_template() {
            order.choices.iter().for_each(|choice| _ = self.templates.remove(&choice.template));
        }
        // First, so that no claim's pods come back to an auction that has yet to hear of the shortage.
        self.env.report_shortages(settlement.shortages(order.capacity_type));
        for (claim, reply) in self.in_flight.remove(id).unwrap_or_default() {
            _ = reply.send(Verdict { batch: id.to_owned(), outcome: settlement.outcome_for(&claim) });
        }
    }
}
