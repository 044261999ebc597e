//! Keeps the region's instance types, zones and prices, and the terms on which the cluster buys.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_engine::catalog::{InstanceType, InterruptionRates, Market};
use jiff::Timestamp;

use crate::clients::aws::Aws;
use crate::ports::Clock;
use crate::ports::buckets::Call;
use crate::ports::cloud::{CloudError, CloudResult, Product, SpotPrice, TypeInZone};
use crate::protocol::{Change, Changes, ClusterView, SettingsView, Terms};
use crate::runtime::{Backoff, Behavior, Ctx, LogLevelIn, Publisher};
use crate::settings::{Retry, Settings};

/// The first nodes wait this long for real prices, and are then bought on estimates.
pub const FIRST_PRICES_TIMEOUT: Duration = Duration::from_secs(30);
/// The deadline of each later fetch of the prices.
const PRICES_TIMEOUT: Duration = Duration::from_mins(10);
/// After the prices could not be fetched.
const PRICES_RETRY: Retry = Retry::new(Duration::from_secs(30), Duration::from_hours(1));

/// The region's types and zones, without prices.
pub async fn fetch_types(aws: &Aws) -> CloudResult<Market> {
    let (types, offerings) = futures::try_join!(
        aws.list(Call::DescribeInstanceTypes, |cloud, page| cloud.describe_instance_types(page)),
        aws.list(Call::DescribeInstanceTypeOfferings, |cloud, page| cloud.describe_instance_type_offerings(page)),
    )?;
    assemble(aws.region(), types, offerings)
}

fn assemble(region: &str, mut types: Vec<InstanceType>, offerings: Vec<TypeInZone>) -> CloudResult<Market> {
    if types.is_empty() || offerings.is_empty() {
        return Err(CloudError::Unknown(format!("EC2 lists no instance types in {region}")));
    }
    types.sort_by(|a, b| a.name.cmp(&b.name));
    types.dedup_by(|a, b| a.name == b.name);
    let mut market = Market { region: region.to_owned(), types, ..Market::default() };
    for offering in offerings {
        if market.instance_type(&offering.instance_type).is_some() {
            market.zones.entry(offering.zone).or_default().types.insert(offering.instance_type);
        }
    }
    Ok(market)
}

pub async fn fetch_on_demand_prices(aws: &Aws, market: &mut Market) -> CloudResult<()> {
    let list = |product| aws.list(Call::Pricing, move |cloud, page| cloud.get_products(product, page));
    let (shared, metal) = futures::try_join!(list(Product::Shared), list(Product::BareMetal))?;
    market.on_demand_prices.extend(metal.into_iter().chain(shared));
    Ok(())
}

pub async fn fetch_spot_prices(aws: &Aws, now: Timestamp, market: &mut Market) -> CloudResult<()> {
    let history =
        aws.list(Call::DescribeSpotPriceHistory, |cloud, page| cloud.describe_spot_price_history(now, page)).await?;
    take_spot_prices(market, history);
    Ok(())
}

fn take_spot_prices(market: &mut Market, mut history: Vec<SpotPrice>) {
    history.sort_by_key(|entry| entry.since);
    for entry in history {
        if let Some(zone) = market.zones.get_mut(&entry.offering.zone) {
            zone.spot_prices.insert(entry.offering.instance_type, entry.price);
        }
    }
}

fn inherit_prices(market: &mut Market, old: &Market) {
    market.on_demand_prices = old.on_demand_prices.clone();
    for (name, zone) in &mut market.zones {
        zone.spot_prices = old.zones.get(name).map(|zone| zone.spot_prices.clone()).unwrap_or_default();
    }
}

/// The price list has no endpoint inside a VPC, in GovCloud or in the isolated partitions.
pub fn has_price_list(settings: &Settings, region: &str) -> bool {
    !settings.market.isolated_vpc && !["-gov-", "-iso", "eusc-"].iter().any(|part| region.contains(part))
}

/// The market now, and whether its prices are all fresh. Old prices stand in for those that cannot be had.
async fn fetch(handles: &Handles) -> CloudResult<(Market, bool)> {
    let (mut market, old) = (fetch_types(&handles.aws).await?, handles.market.read(Clone::clone));
    if let Some(old) = &old {
        inherit_prices(&mut market, old);
    }
    let has_price_list = has_price_list(&handles.settings.get(), &market.region);
    let prices = async {
        let spot = fetch_spot_prices(&handles.aws, handles.clock.now(), &mut market).await;
        if has_price_list { fetch_on_demand_prices(&handles.aws, &mut market).await.and(spot) } else { spot }
    };
    let deadline = if old.is_none() { FIRST_PRICES_TIMEOUT } else { PRICES_TIMEOUT };
    let fetched =
        tokio::time::timeout(deadline, prices).await.unwrap_or(Err(CloudError::Unknown("it took too long".to_owned())));
    if let Err(error) = &fetched {
        tracing::warn!(%error, "cannot fetch prices; using earlier prices or estimates");
    }
    Ok((market, fetched.is_ok()))
}

fn until_next_fetch(has_prices: bool, refresh_interval: Duration, retry: &mut Backoff) -> Duration {
    if !has_prices {
        return retry.next_delay(PRICES_RETRY);
    }
    retry.reset();
    refresh_interval
}

pub(crate) struct Handles {
    pub aws: Aws,
    pub clock: Clock,
    pub settings: SettingsView,
    pub view: ClusterView,
    pub published_rates: InterruptionRates,
    pub changes: Changes,
    pub market: Publisher<Option<Arc<Market>>>,
}

pub(crate) struct MarketActor {
    handles: Rc<Handles>,
    retry: Backoff,
    price_retry: Backoff,
    /// `None` while a fetch is under way.
    fetch_at: Option<Timestamp>,
    /// Those of the published market.
    terms: Option<Terms>,
}

impl MarketActor {
    pub fn new(handles: Rc<Handles>) -> Self {
        Self {
            handles,
            retry: Backoff::default(),
            price_retry: Backoff::default(),
            fetch_at: Some(Timestamp::MIN),
            terms: None,
        }
    }

    /// Publishes the market that has been fetched, or the last one again if the terms have changed.
    fn publish(&mut self, fetched: Option<Market>) {
        let Handles { settings, published_rates, view, clock, market, changes, .. } = &*self.handles;
        let terms = Terms::new(&settings.get(), published_rates, &view.snapshot(), clock.now());
        let has_changed = self.terms.as_ref() != Some(&terms);
        let last = || market.read(|last| last.as_deref().filter(|_| has_changed).cloned());
        let Some(new) = fetched.or_else(last) else { return };
        self.terms = Some(terms.clone());
        market.update(|latest| *latest = Some(Arc::new(terms.added_to(new))));
        changes.announce(Change::Market);
    }
}

impl Behavior for MarketActor {
    const KIND: &'static str = "market";
    const LOG_LEVEL: LogLevelIn = |settings| settings.market.log_level;
    type Message = Infallible;

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        self.publish(None);
        let handles = self.handles.clone();
        if self.fetch_at.take_if(|time| *time <= handles.clock.now()).is_none() {
            return ctx.wake_at(self.fetch_at);
        }
        ctx.perform(async move { fetch(&handles).await }, |actor, fetched, ctx| {
            let wait = match fetched {
                Ok((market, has_prices)) => {
                    tracing::info!(region = market.region, types = market.types.len(), "loaded instance types");
                    actor.publish(Some(market));
                    actor.retry.reset();
                    let refresh_interval = actor.handles.settings.get().market.refresh_interval;
                    until_next_fetch(has_prices, refresh_interval, &mut actor.price_retry)
                }
                Err(error) => {
                    tracing::error!(%error, "cannot list instance types");
                    actor.retry.next_delay(Retry::USUAL)
                }
            };
            actor.fetch_at = Some(actor.handles.clock.after(wait));
            ctx.wake_at(actor.fetch_at);
        });
    }
}

#[cfg(test)]
mod tests {
    use fleetwright_engine::catalog::Zone;
    use fleetwright_engine::price::Price;

    use super::*;
    use crate::tests::objects::at;

    fn market(zones: &[&str]) -> Market {
        Market { zones: zones.iter().map(|name| ((*name).to_owned(), Zone::default())).collect(), ..Market::default() }
    }

    fn offering(instance_type: &str, zone: &str) -> TypeInZone {
        TypeInZone { instance_type: instance_type.to_owned(), zone: zone.to_owned() }
    }

    #[test]
    fn a_second_outage_of_prices_is_retried_as_soon_as_the_first() {
        let mut retry = Backoff::default();
        let fetches = [false, false, true, false];
        let waits = fetches.map(|has_prices| until_next_fetch(has_prices, Duration::from_secs(999), &mut retry));
        assert_eq!(waits.map(|wait| wait.as_secs()), [30, 60, 999, 30]);
    }

    #[test]
    fn an_empty_list_of_types_is_no_answer() {
        assert!(matches!(assemble("region", Vec::new(), vec![offering("m5.large", "a")]), Err(CloudError::Unknown(_))));
    }

    #[test]
    fn the_latest_spot_price_counts_and_stands_until_another_is_fetched() {
        let price = |dollars: f64| Price::try_from(dollars).unwrap();
        let entry = |zone, second, dollars| SpotPrice {
            offering: offering("m5.large", zone),
            price: price(dollars),
            since: at(second),
        };
        let mut old = market(&["a", "gone"]);
        old.on_demand_prices.insert("m5.large".to_owned(), price(0.9));
        take_spot_prices(&mut old, vec![entry("a", 60, 0.2), entry("a", 0, 0.1), entry("unlisted", 0, 0.3)]);
        let mut new = market(&["a", "added"]);
        inherit_prices(&mut new, &old);
        let spot = new.zones.iter().map(|(name, zone)| (name.as_str(), zone.spot_prices.get("m5.large").copied()));
        assert_eq!(Vec::from_iter(spot), [("a", Some(price(0.2))), ("added", None)]);
        assert_eq!(new.on_demand_prices["m5.large"], price(0.9));
    }
}
