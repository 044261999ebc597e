//! The actix actor that hosts a [`Behavior`].

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::Duration;

use actix::{ActorContext, ActorFutureExt, ActorStreamExt, AsyncContext, Context, SpawnHandle};
use futures::{FutureExt, Stream, StreamExt};
use jiff::Timestamp;
use metrics::{Histogram, histogram};
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::stats::Place;
use super::{Acting, ActorStats, LeaseGuard, Mailbox};
use crate::ports::Clock;
use crate::settings::{LiveSettings, LogLevel, Settings};
use crate::telemetry::{meters, trace};

/// Picks one actor's `logLevel`.
pub type LogLevelIn = fn(&Settings) -> Option<LogLevel>;

/// An actor's logic. No method waits: anything slow goes through [`Ctx::perform`].
pub trait Behavior: Sized + Unpin + 'static {
    const KIND: &'static str;
    const LOG_LEVEL: LogLevelIn;
    type Message: Send + 'static;

    /// Runs at the start, when state has changed, and when the time given to [`Ctx::wake_in`] comes.
    fn wake(&mut self, ctx: &mut Ctx<'_, Self>);

    fn handle(&mut self, _message: Self::Message, _ctx: &mut Ctx<'_, Self>) {}

    /// The span in which a traced sender's message is handled. Without one, that is the sender's own.
    fn span(&self, _message: &Self::Message, _sender: &Span) -> Option<Span> {
        None
    }

    /// For an actor to which a pool's settings apply, in place of the common ones.
    fn own_settings(&self) -> Option<Arc<Settings>> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Life {
    Running,
    Finished,
    Panicked,
}

/// One life of an actor, which ends with its Lease.
pub(super) struct Lifeline(Cell<Life>, LeaseGuard);

impl Lifeline {
    pub fn under(lease_guard: LeaseGuard) -> Rc<Self> {
        Rc::new(Self(Cell::new(Life::Running), lease_guard))
    }

    pub fn get(&self) -> Life {
        if self.1.holds() { self.0.get() } else { Life::Finished }
    }

    pub fn set(&self, life: Life) {
        self.0.set(life);
    }
}

pub(super) enum Mail<M> {
    Wake(Instant),
    Letter { message: M, sender: Span, sent: Instant, _place: Place },
    Ping,
}

impl<M> actix::Message for Mail<M> {
    type Result = ();
}

pub(super) struct ActorHost<B: Behavior> {
    behavior: B,
    mailbox: Mailbox<B::Message>,
    name: Arc<str>,
    settings: LiveSettings,
    clock: Clock,
    waits: Histogram,
    handling: Histogram,
    life: Rc<Lifeline>,
    alarm: Option<(Instant, SpawnHandle)>,
}

impl<B: Behavior> ActorHost<B> {
    pub fn new(
        behavior: B,
        mailbox: Mailbox<B::Message>,
        name: Arc<str>,
        settings: LiveSettings,
        clock: Clock,
        life: Rc<Lifeline>,
    ) -> Self {
        let waits = histogram!(meters::MAILBOX_WAIT, "actor" => B::KIND);
        let handling = histogram!(meters::HANDLING_TIME, "actor" => B::KIND);
        Self { behavior, mailbox, name, settings, clock, waits, handling, life, alarm: None }
    }

    /// Every call into the behavior goes through here. actix must never see a panic: it polls an actor once
    /// more while dropping it, and a second panic would abort the process.
    fn enter(&mut self, context: &mut Context<Self>, call: impl FnOnce(&mut B, &mut Ctx<'_, B>)) {
        if self.life.get() == Life::Running {
            let began = Instant::now();
            let act = || {
                let stats = self.mailbox.stats();
                if stats.panic_is_due.load(Ordering::SeqCst) {
                    resume_unwind(Box::new("an injected panic"));
                }
                let settings = self.behavior.own_settings().unwrap_or_else(|| self.settings.get());
                let acting = &Acting { kind: B::KIND, object: self.name.clone(), log_level: (B::LOG_LEVEL)(&settings) };
                let mut ctx =
                    Ctx { context, alarm: &mut self.alarm, life: &self.life, stats, acting, clock: self.clock };
                acting.scope(|| call(&mut self.behavior, &mut ctx));
            };
            if catch_unwind(AssertUnwindSafe(act)).is_err() {
                self.life.set(Life::Panicked);
            }
            self.handling.record(began.elapsed());
            self.mailbox.stats().handled.fetch_add(1, Ordering::Relaxed);
        }
        if self.life.get() != Life::Running {
            context.terminate();
        }
    }
}

impl<B: Behavior> actix::Actor for ActorHost<B> {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.enter(context, B::wake);
    }
}

impl<B: Behavior> actix::Handler<Mail<B::Message>> for ActorHost<B> {
    type Result = ();

    fn handle(&mut self, mail: Mail<B::Message>, context: &mut Context<Self>) {
        match mail {
            // A wake stands for any number of changes, so it belongs to no trace.
            Mail::Wake(sent) => {
                self.mailbox.wake_arrived();
                self.waits.record(sent.elapsed());
                self.enter(context, B::wake);
            }
            Mail::Letter { message, sender, sent, _place } => {
                let waited = sent.elapsed();
                self.waits.record(waited);
                self.enter(context, |behavior, ctx| {
                    let own = if sender.is_none() { None } else { behavior.span(&message, &sender) };
                    if let Some(span) = &own {
                        span.record(trace::MAILBOX_WAIT, waited.as_secs_f64());
                    }
                    own.unwrap_or(sender).in_scope(|| behavior.handle(message, ctx));
                });
            }
            Mail::Ping if self.life.get() == Life::Running => *self.mailbox.stats().ping() = None,
            Mail::Ping => {}
        }
    }
}

/// What a behavior can ask of its host.
pub struct Ctx<'a, B: Behavior> {
    context: &'a mut Context<ActorHost<B>>,
    alarm: &'a mut Option<(Instant, SpawnHandle)>,
    life: &'a Rc<Lifeline>,
    stats: &'a Arc<ActorStats>,
    acting: &'a Acting,
    pub(super) clock: Clock,
}

impl<B: Behavior> Ctx<'_, B> {
    /// Asks for a wake after `delay` at the latest. Only the earliest request is kept, so each wake must ask anew.
    pub fn wake_in(&mut self, delay: Duration) {
        // Further than this, tokio's timers misbehave; waking early does no harm.
        let delay = delay.min(Duration::from_secs(24 * 3600));
        let due = Instant::now() + delay;
        if self.alarm.is_some_and(|(earlier, _)| earlier <= due) {
            return;
        }
        let timer = self.context.run_later(delay, |host, context| {
            host.alarm = None;
            host.enter(context, B::wake);
        });
        if let Some((_, later)) = self.alarm.replace((due, timer)) {
            self.context.cancel_future(later);
        }
    }

    /// As [`Self::wake_in`]. `None` asks for nothing.
    pub fn wake_at(&mut self, time: impl Into<Option<Timestamp>>) {
        if let Some(time) = time.into() {
            self.wake_in(self.clock.until(time));
        }
    }

    /// Runs `work` beside the mailbox, in no span, and hands its result to `then`. It ends with the actor.
    pub fn perform<T: 'static>(
        &mut self,
        work: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut B, T, &mut Ctx<'_, B>) + 'static,
    ) {
        self.perform_in(Span::none(), work, then);
    }

    /// As [`Self::perform`], with both in a span. No span is inherited, or each would keep all earlier ones open.
    pub fn perform_in<T: 'static>(
        &mut self,
        span: Span,
        work: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut B, T, &mut Ctx<'_, B>) + 'static,
    ) {
        let (acting, life, task) = (self.acting.clone(), self.life.clone(), self.stats.start_task());
        let mut work = Box::pin(AssertUnwindSafe(work.instrument(span.clone())).catch_unwind());
        let work = std::future::poll_fn(move |cx| match life.get() {
            Life::Running => acting.scope(|| work.as_mut().poll(cx)),
            _ => Poll::Pending,
        });
        self.context.spawn(actix::fut::wrap_future(work).map(move |result, host: &mut ActorHost<B>, context| {
            drop(task);
            if result.is_err() {
                host.life.set(Life::Panicked);
            }
            host.enter(context, |behavior, ctx| {
                if let Ok(value) = result {
                    span.in_scope(|| then(behavior, value, ctx));
                }
            });
        }));
    }

    /// Hands each item to `each`. Items are pulled one at a time, so a slow actor slows the source.
    pub fn consume<T: 'static>(
        &mut self,
        items: impl Stream<Item = T> + 'static,
        mut each: impl FnMut(&mut B, T, &mut Ctx<'_, B>) + 'static,
    ) {
        // A source that is always ready must not keep the thread from the other actors.
        let paced = items.then(|item| tokio::task::coop::consume_budget().map(move |()| item));
        let handled = actix::fut::wrap_stream(paced).map(move |item, host: &mut ActorHost<B>, context| {
            host.enter(context, |behavior, ctx| each(behavior, item, ctx));
        });
        self.context.spawn(handled.finish());
    }

    /// Ends the actor for good.
    pub fn finish(&mut self) {
        self.life.set(Life::Finished);
        self.stats.has_finished.store(true, Ordering::SeqCst);
    }
}
