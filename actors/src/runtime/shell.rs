//! The actix actor that hosts a [`Behavior`].

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use actix::{ActorContext, ActorFutureExt, ActorStreamExt, AsyncContext, Context, SpawnHandle};
use futures::{FutureExt, Stream, StreamExt};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::Address;

/// An actor's logic. No method waits: anything slow goes through [`Ctx::perform`].
pub trait Behavior: Sized + Unpin + 'static {
    const KIND: &'static str;
    type Message: Send + 'static;

    /// Runs at the start, when state has changed, and when the time given to [`Ctx::wake_in`] comes.
    fn wake(&mut self, ctx: &mut Ctx<'_, Self>);

    fn handle(&mut self, _message: Self::Message, _ctx: &mut Ctx<'_, Self>) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Life {
    Running,
    Finished,
    Panicked,
}

pub(super) enum Mail<M> {
    Wake(Span),
    Letter(M, Span, OwnedSemaphorePermit),
}

impl<M> actix::Message for Mail<M> {
    type Result = ();
}

pub(super) struct Shell<B: Behavior> {
    behavior: B,
    address: Address<B>,
    name: Rc<str>,
    life: Rc<Cell<Life>>,
    alarm: Option<(Instant, SpawnHandle)>,
}

impl<B: Behavior> Shell<B> {
    pub fn new(behavior: B, address: Address<B>, name: Rc<str>, life: Rc<Cell<Life>>) -> Self {
        Self { behavior, address, name, life, alarm: None }
    }

    /// Every call into the behavior goes through here. actix must never see a panic: it polls an actor once
    /// more while dropping it, and a second panic would abort the process.
    fn enter(&mut self, context: &mut Context<Self>, span: &Span, call: impl FnOnce(&mut B, &mut Ctx<'_, B>)) {
        if self.life.get() == Life::Running {
            let mut ctx = Ctx { context, alarm: &mut self.alarm, life: &self.life };
            if catch_unwind(AssertUnwindSafe(|| span.in_scope(|| call(&mut self.behavior, &mut ctx)))).is_err() {
                self.life.set(Life::Panicked);
            }
        }
        if self.life.get() != Life::Running {
            context.terminate();
        }
    }

    /// A wake starts a trace of its own. As a child of its cause, each would keep all earlier ones alive.
    fn wake(&mut self, context: &mut Context<Self>, cause: &Span) {
        let span = tracing::info_span!(parent: None, "wake", actor = B::KIND, object = &*self.name);
        span.follows_from(cause);
        self.enter(context, &span, B::wake);
    }
}

impl<B: Behavior> actix::Actor for Shell<B> {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.wake(context, &Span::none());
    }
}

impl<B: Behavior> actix::Handler<Mail<B::Message>> for Shell<B> {
    type Result = ();

    fn handle(&mut self, mail: Mail<B::Message>, context: &mut Context<Self>) {
        match mail {
            Mail::Wake(cause) => {
                self.address.wake_arrived();
                self.wake(context, &cause);
            }
            Mail::Letter(message, sender, _place) => {
                let span = tracing::info_span!(parent: &sender, "handle", actor = B::KIND, object = &*self.name);
                self.enter(context, &span, |behavior, ctx| behavior.handle(message, ctx));
            }
        }
    }
}

/// What a behavior can ask of its host.
pub struct Ctx<'a, B: Behavior> {
    context: &'a mut Context<Shell<B>>,
    alarm: &'a mut Option<(Instant, SpawnHandle)>,
    life: &'a Rc<Cell<Life>>,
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
        let timer = self.context.run_later(delay, |shell, context| {
            shell.alarm = None;
            shell.wake(context, &Span::none());
        });
        if let Some((_, later)) = self.alarm.replace((due, timer)) {
            self.context.cancel_future(later);
        }
    }

    /// Runs `work` beside the mailbox, in the current span, and hands its result to `then`. It ends with the actor.
    pub fn perform<T: 'static>(
        &mut self,
        work: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut B, T, &mut Ctx<'_, B>) + 'static,
    ) {
        let (span, life) = (Span::current(), self.life.clone());
        let mut work = Box::pin(AssertUnwindSafe(work.instrument(span.clone())).catch_unwind());
        let work =
            std::future::poll_fn(
                move |cx| if life.get() == Life::Running { work.as_mut().poll(cx) } else { Poll::Pending },
            );
        self.context.spawn(actix::fut::wrap_future(work).map(move |result, shell: &mut Shell<B>, context| {
            if result.is_err() {
                shell.life.set(Life::Panicked);
            }
            shell.enter(context, &span, |behavior, ctx| result.map_or((), |value| then(behavior, value, ctx)));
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
        let handled = actix::fut::wrap_stream(paced).map(move |item, shell: &mut Shell<B>, context| {
            shell.enter(context, &Span::none(), |behavior, ctx| each(behavior, item, ctx));
        });
        self.context.spawn(handled.finish());
    }

    /// Ends the actor for good.
    pub fn finish(&mut self) {
        self.life.set(Life::Finished);
    }
}
