//! `fleetwright catalog export`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use fleetwright_actors::clients::aws::Aws;
use fleetwright_actors::ports::buckets::Call;
use fleetwright_actors::settings::{LiveSettings, Settings};
use fleetwright_actors::supply::market;
use fleetwright_engine::catalog::{Catalog, Market};

use crate::adapters::aws::Sdk;
use crate::output;

/// Nothing waits on an export, and a page of types is large.
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    /// A region to export; may repeat [default: that of the AWS configuration]
    #[arg(long = "region", value_name = "REGION")]
    regions: Vec<String>,
    /// Export every region that the account has enabled
    #[arg(long, conflicts_with = "regions")]
    all_regions: bool,
    /// Leave out prices, so that estimates stand in for them
    #[arg(long)]
    no_prices: bool,
}

pub fn export(args: Args) -> anyhow::Result<()> {
    let markets = actix::System::new().block_on(async {
        let mut regions: Vec<_> = args.regions.into_iter().map(Some).collect();
        if args.all_regions {
            let listed = Sdk::connect(None).await?.regions().await.context("cannot list the regions")?;
            regions = listed.into_iter().map(Some).collect();
        } else if regions.is_empty() {
            regions.push(None);
        }
        regions.sort();
        regions.dedup();
        let mut markets = Vec::new();
        for region in regions {
            markets.push(fetch(Sdk::connect(region).await?, !args.no_prices).await?);
        }
        anyhow::Ok(markets)
    })?;
    output::print(Catalog::of_markets(&markets).to_json()?.trim_end())
}

async fn fetch(sdk: Sdk, with_prices: bool) -> anyhow::Result<Market> {
    let sdk = Arc::new(sdk);
    let mut settings = Settings::default();
    settings.calls.aws_timeout = CALL_TIMEOUT;
    let aws = Aws::new(sdk.clone(), LiveSettings::fixed(settings), rand::random());
    let cannot = |what: &str| format!("cannot list the {what} of {}", aws.region());
    let mut market = market::fetch_types(&aws).await.with_context(|| cannot("instance types"))?;
    let ids = aws.call(Call::DescribeAvailabilityZones, |_| sdk.zone_ids()).await.with_context(|| cannot("zones"))?;
    market.zones.iter_mut().for_each(|(name, zone)| zone.id = ids.get(name).cloned());
    if with_prices {
        let cannot = |what: &str| format!("{} (--no-prices leaves them out)", cannot(what));
        market::fetch_on_demand_prices(&aws, &mut market).await.with_context(|| cannot("on-demand prices"))?;
        let now = jiff::Timestamp::now();
        market::fetch_spot_prices(&aws, now, &mut market).await.with_context(|| cannot("spot prices"))?;
    }
    output::tell(format_args!("{}: {} types in {} zones", market.region, market.types.len(), market.zones.len()));
    Ok(market)
}
