//! The [`Cloud`](fleetwright_actors::ports::Cloud) port over the AWS SDK.

mod calls;
mod dry_runs;
mod errors;
#[cfg(test)]
mod moto;
mod requests;
mod responses;
mod setup;
mod template;
mod trust;

use std::collections::BTreeMap;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_ec2::config::SharedHttpClient;
use fleetwright_actors::ports::cloud::CloudResult;

use self::errors::failure;
pub use self::setup::{Caller, Decision, QueueSetup, Rule};
use crate::input::BadInput;

pub struct Sdk {
    region: String,
    config: SdkConfig,
    ec2: aws_sdk_ec2::Client,
    eks: aws_sdk_eks::Client,
    iam: aws_sdk_iam::Client,
    pricing: aws_sdk_pricing::Client,
    sqs: aws_sdk_sqs::Client,
    ssm: aws_sdk_ssm::Client,
    zonal_shift: aws_sdk_arczonalshift::Client,
}

impl Sdk {
    /// Uses the standard chains for credentials, endpoints and, if none is given, the region.
    pub async fn connect(region: Option<String>) -> Result<Self, BadInput> {
        Self::connect_trusting(region, Self::trust()?).await
    }

    /// The HTTP client that `AWS_CA_BUNDLE` calls for, if it is set.
    pub fn trust() -> Result<Option<SharedHttpClient>, BadInput> {
        trust::client()
    }

    pub async fn connect_trusting(region: Option<String>, client: Option<SharedHttpClient>) -> Result<Self, BadInput> {
        // A retry that the actors cannot see would hide whether a launch may have happened.
        let mut loader = aws_config::defaults(BehaviorVersion::latest()).retry_config(RetryConfig::disabled());
        if let Some(region) = region {
            loader = loader.region(Region::new(region));
        }
        if let Some(client) = client {
            loader = loader.http_client(client);
        }
        Self::with(&loader.load().await)
    }

    fn with(config: &SdkConfig) -> Result<Self, BadInput> {
        let region = config.region().ok_or_else(|| BadInput::new("AWS_REGION", "no region is configured"))?.to_string();
        let pricing = aws_sdk_pricing::config::Builder::from(config).region(Region::new(price_list_region(&region)));
        Ok(Self {
            region,
            config: config.clone(),
            ec2: aws_sdk_ec2::Client::new(config),
            eks: aws_sdk_eks::Client::new(config),
            iam: aws_sdk_iam::Client::new(config),
            pricing: aws_sdk_pricing::Client::from_conf(pricing.build()),
            sqs: aws_sdk_sqs::Client::new(config),
            ssm: aws_sdk_ssm::Client::new(config),
            zonal_shift: aws_sdk_arczonalshift::Client::new(config),
        })
    }

    pub async fn regions(&self) -> CloudResult<Vec<String>> {
        let answer = self.ec2.describe_regions().send().await.map_err(failure)?;
        Ok(answer.regions.into_iter().flatten().filter_map(|region| region.region_name).collect())
    }

    /// By zone name.
    pub async fn zone_ids(&self) -> CloudResult<BTreeMap<String, String>> {
        let answer = self.ec2.describe_availability_zones().send().await.map_err(failure)?;
        let zones = answer.availability_zones.into_iter().flatten();
        Ok(zones.filter_map(|zone| zone.zone_name.zip(zone.zone_id)).collect())
    }
}

/// The price list has endpoints in only a few regions. Each quotes all regions of its partition.
fn price_list_region(region: &str) -> &'static str {
    match region.split('-').next() {
        Some("ap") => "ap-south-1",
        Some("eu") => "eu-central-1",
        Some("cn") => "cn-northwest-1",
        _ => "us-east-1",
    }
}
