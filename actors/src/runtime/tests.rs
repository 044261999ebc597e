use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::time::sleep;
use tracing::{Instrument, Span};
use tracing_subscriber::Registry;
use tracing_subscriber::registry::LookupSpan;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Probe {
    wakes: u32,
    ticks: Arc<AtomicU32>,
}

enum Order {
    Wakes(Reply<u32>),
    Ancestry(Reply<Vec<&'static str>>),
    Panic,
    PanicInWork,
    Tick,
    Finish,
    Alarm(Duration),
}

impl Behavior for Probe {
    const KIND: &'static str = "probe";
    const LOG_LEVEL: LogLevelIn = |_| None;
    type Message = Order;

    fn wake(&mut self, _: &mut Ctx<'_, Self>) {
        self.wakes += 1;
    }

    fn span(&self, _: &Order, sender: &Span) -> Option<Span> {
        Some(tracing::info_span!(parent: sender, "handle"))
    }

    fn handle(&mut self, order: Order, ctx: &mut Ctx<'_, Self>) {
        match order {
            Order::Wakes(reply) => _ = reply.send(self.wakes),
            Order::Ancestry(reply) => {
                ctx.perform_in(Span::current(), sleep(SECOND), |_, (), _| _ = reply.send(ancestry()));
            }
            Order::Panic => panic!("on purpose"),
            Order::PanicInWork => ctx.perform(async { panic!("on purpose") }, |_, (), _| {}),
            Order::Tick => ctx.perform(sleep(SECOND), |probe, (), _| _ = probe.ticks.fetch_add(1, Ordering::SeqCst)),
            Order::Finish => ctx.finish(),
            Order::Alarm(delay) => ctx.wake_in(delay),
        }
    }
}

fn ancestry() -> Vec<&'static str> {
    let names = tracing::Span::current().with_subscriber(|(id, dispatch)| {
        dispatch.downcast_ref::<Registry>().unwrap().span(id).unwrap().scope().map(|span| span.name()).collect()
    });
    names.unwrap_or_default()
}

fn start(supervisor: &Supervisor, ticks: &Arc<AtomicU32>) -> Mailbox<Order> {
    let (mailbox, ticks) = (Mailbox::of::<Probe>(2), ticks.clone());
    supervisor.start(&mailbox, "probe", LeaseGuard::default(), move || Probe { wakes: 0, ticks: ticks.clone() });
    mailbox
}

fn with_probe(test: impl AsyncFnOnce(Mailbox<Order>, Supervisor, Arc<AtomicU32>)) {
    let _tracing = tracing::subscriber::set_default(Registry::default());
    let (supervisor, ticks) = (Supervisor::default(), Arc::default());
    in_virtual_time(async { test(start(&supervisor, &ticks), supervisor, ticks).await }).unwrap();
}

#[test]
fn a_panic_restarts_one_actor_from_scratch_and_spares_the_others() {
    with_probe(async |probe, supervisor, ticks| {
        let bystander = start(&supervisor, &ticks);
        bystander.wake();
        for panic in [Order::Panic, Order::PanicInWork] {
            probe.wake();
            probe.tell(panic).unwrap();
            sleep(Duration::from_millis(10)).await;
            assert_eq!(probe.ask(SECOND, Order::Wakes).await, Err(MailError::Down("probe")));
            sleep(SECOND).await;
            assert_eq!(probe.ask(SECOND, Order::Wakes).await, Ok(1));
        }
        assert_eq!(bystander.ask(SECOND, Order::Wakes).await, Ok(2));
    });
}

#[test]
fn a_full_mailbox_refuses_letters_and_wakes_coalesce() {
    with_probe(async |probe, _, _| {
        let sent = [(); 3].map(|()| probe.tell(Order::Tick));
        assert_eq!(sent, [Ok(()), Ok(()), Err(MailError::Full("probe"))]);
        probe.set_capacity(3);
        assert_eq!(probe.tell(Order::Tick), Ok(()));
        (0..1000).for_each(|_| probe.wake());
        assert_eq!(probe.stats().depth(), 4);
        sleep(SECOND).await;
        assert_eq!(probe.ask(SECOND, Order::Wakes).await, Ok(2));
    });
}

#[test]
fn a_span_follows_a_letter_and_the_work_it_starts() {
    with_probe(async |probe, _, _| {
        let asked = probe.ask(2 * SECOND, Order::Ancestry).instrument(tracing::info_span!("caller"));
        assert_eq!(asked.await, Ok(vec!["handle", "caller"]));
        assert_eq!(probe.ask(SECOND / 2, Order::Ancestry).await, Err(MailError::Late("probe")));
    });
}

#[test]
fn pings_go_unanswered_while_an_actor_is_down() {
    with_probe(async |probe, _, _| {
        probe.tell(Order::Panic).unwrap();
        probe.ping();
        sleep(SECOND / 20).await;
        assert_eq!(probe.ping(), SECOND / 20);
        sleep(SECOND).await;
        probe.ping();
        sleep(SECOND).await;
        assert_eq!((probe.ping(), probe.stats().restarts.load(Ordering::SeqCst)), (Duration::ZERO, 1));
    });
}

#[test]
fn only_the_earliest_deadline_wakes() {
    with_probe(async |probe, _, _| {
        probe.tell(Order::Alarm(9 * SECOND)).unwrap();
        probe.tell(Order::Alarm(SECOND)).unwrap();
        sleep(2 * SECOND).await;
        assert_eq!(probe.ask(SECOND, Order::Wakes).await, Ok(2));
        sleep(20 * SECOND).await;
        assert_eq!(probe.ask(SECOND, Order::Wakes).await, Ok(2));
    });
}

#[test]
fn a_halt_ends_work_in_flight() {
    with_probe(async |probe, supervisor, ticks| {
        probe.tell(Order::Tick).unwrap();
        sleep(2 * SECOND).await;
        probe.tell(Order::Tick).unwrap();
        sleep(SECOND / 2).await;
        supervisor.halt();
        sleep(2 * SECOND).await;
        assert_eq!(ticks.load(Ordering::SeqCst), 1);
    });
}

#[test]
fn an_actor_does_nothing_once_its_lease_has_lapsed_and_none_can_revive_it() {
    let (now, ticks) = (tokio::time::Instant::now, Arc::<AtomicU32>::default());
    in_virtual_time(async {
        let (lease_guard, mailbox, counted) =
            (LeaseGuard::until(now() + 10 * SECOND), Mailbox::of::<Probe>(2), ticks.clone());
        Supervisor::default()
            .start(&mailbox, "probe", lease_guard.clone(), move || Probe { wakes: 0, ticks: counted.clone() });
        mailbox.tell(Order::Tick).unwrap();
        sleep(9 * SECOND + SECOND / 2).await;
        // This one is under way when the Lease lapses.
        mailbox.tell(Order::Tick).unwrap();
        sleep(5 * SECOND).await;
        assert!(!lease_guard.set_end(Some(now() + 60 * SECOND)));
        assert_eq!(mailbox.ask(SECOND, Order::Wakes).await, Err(MailError::Down("probe")));
        assert_eq!(ticks.load(Ordering::SeqCst), 1);
    })
    .unwrap();
}

#[test]
fn a_directory_lists_an_actor_until_it_finishes_or_its_lease_ends() {
    with_probe(async |_, supervisor, _| {
        let (directory, guard) = (Directory::default(), LeaseGuard::default());
        let start = |name: &str, guard: &LeaseGuard| {
            directory.start(&supervisor, &name.into(), Mailbox::of::<Probe>(2), guard.clone(), Probe::default);
        };
        start("finishes", &LeaseGuard::default());
        start("lapses", &guard);
        assert_eq!(directory.all().len(), 2);
        directory.get(&"finishes".into()).unwrap().tell(Order::Finish).unwrap();
        sleep(SECOND).await;
        guard.set_end(None);
        assert!(directory.all().is_empty());

        // The end of the first actor of a name must not strike out the second.
        supervisor.dismiss_lapsed();
        start("lapses", &LeaseGuard::default());
        sleep(SECOND).await;
        assert_eq!(directory.get(&"lapses".into()).unwrap().ask(SECOND, Order::Wakes).await, Ok(1));
    });
}
