//! Keeps the region's instance types, zones and prices.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use fleetwright_engine::catalog::Market;
use jiff::Timestamp;

use crate::aws::Aws;
use crate::aws::Call;
use crate::env::Env;
use crate::ports::cloud::{CloudError, CloudResult, Product};
use crate::runtime::{Backoff, Behavior, Ctx};
use crate::settings::LogLevel;

/// The region's types and zones, without prices.
pub async fn fetch_types(aws: &Aws) -> CloudResult<Market> {
    let (mut types, offerings) = futures::try_join!(
        aws.list(Call::DescribeInstanceTypes, |cloud, page| cloud.describe_instance_types(page)),
        aws.list(Call::DescribeInstanceTypeOfferings, |cloud, page| cloud.describe_instance_type_offerings(page)),
    )?;
    if types.is_empty() || offerings.is_empty() {
        return Err(CloudError::Unknown(format!("EC2 lists no instance types in {}", aws.region())));
    }
    types.sort_by(|a, b| a.name.cmp(&b.name));
    types.dedup_by(|a, b| a.name == b.name);
    let mut market = Market { region: aws.region().to_owned(), types, ..Market::default() };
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
    let mut history =
        aws.list(Call::DescribeSpotPriceHistory, |cloud, page| cloud.describe_spot_price_history(now, page)).await?;
    history.sort_by_key(|entry| entry.since);
    for entry in history {
        if let Some(zone) = market.zones.get_mut(&entry.offering.zone) {
            zone.spot_prices.insert(entry.offering.instance_type, entry.price);
        }
    }
    Ok(())
}

/// The market now, and whether its prices are all fresh. Old prices stand in for those that cannot be had.
async fn fetch(env: &Env) -> CloudResult<(Market, bool)> {
    let (mut market, old) = (fetch_types(&env.aws).await?, env.market.get());
    if let Some(old) = &old {
        market.on_demand_prices = old.on_demand_prices.clone();
        for (name, zone) in &mut market.zones {
            zone.spot_prices = old.zones.get(name).map_or_else(BTreeMap::new, |zone| zone.spot_prices.clone());
        }
    }
    // The price list has no endpoint inside a VPC, in GovCloud or in the isolated partitions.
    let has_price_list = !env.settings().market.isolated_vpc
        && !["-gov-", "-iso", "eusc-"].iter().any(|part| market.region.contains(part));
    let prices = async {
        let spot = fetch_spot_prices(&env.aws, env.now(), &mut market).await;
        if has_price_list { fetch_on_demand_prices(&env.aws, &mut market).await.and(spot) } else { spot }
    };
    let settings = &env.settings().market;
    let deadline = if old.is_none() { settings.first_prices_timeout } else { settings.prices_timeout };
    let fetched =
        tokio::time::timeout(deadline, prices).await.unwrap_or(Err(CloudError::Unknown("it took too long".to_owned())));
    if let Err(error) = &fetched {
        tracing::warn!(%error, "cannot fetch prices; using earlier prices or estimates");
    }
    Ok((market, fetched.is_ok()))
}

pub(crate) struct MarketActor {
    env: Arc<Env>,
    retry: Backoff,
    price_retry: Backoff,
}

impl MarketActor {
    pub fn new(env: Arc<Env>) -> Self {
        Self { env, retry: Backoff::default(), price_retry: Backoff::default() }
    }
}

impl Behavior for MarketActor {
    const KIND: &'static str = "market";
    type Message = Infallible;

    fn log_level(&self) -> Option<LogLevel> {
        self.env.settings().market.log_level
    }

    fn wake(&mut self, ctx: &mut Ctx<'_, Self>) {
        let env = self.env.clone();
        ctx.perform(async move { fetch(&env).await }, |actor, fetched, ctx| match fetched {
            Ok((market, has_prices)) => {
                let env = &actor.env;
                tracing::info!(region = market.region, types = market.types.len(), "loaded instance types");
                env.market.change(|latest| *latest = Some(Arc::new(market)));
                env.actors.offerings.all().iter().for_each(|offerings| offerings.wake());
                env.actors.overlays.wake();
                env.actors.provisioner.wake();
                actor.retry.reset();
                ctx.wake_in(if has_prices {
                    env.settings().market.refresh_interval
                } else {
                    actor.price_retry.next_delay(env.settings().market.prices_retry)
                });
            }
            Err(error) => {
                tracing::error!(%error, "cannot list instance types");
                ctx.wake_in(actor.retry.next_delay(actor.env.settings().market.retry));
            }
        });
    }
}
