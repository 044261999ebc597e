//! Who the caller is in AWS, and what concerns the account as a whole.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use fleetwright_actors::clients::aws::Aws;
use fleetwright_actors::ports::Cloud;
use fleetwright_actors::ports::buckets::Call;
use fleetwright_actors::ports::cloud::{CloudError, CloudResult, EksCluster};
use fleetwright_actors::ports::error_codes::ErrorKind;
use fleetwright_actors::settings::LiveSettings;
use fleetwright_actors::supply::market;
use fleetwright_actors::supply::node_class::Preview;
use fleetwright_engine::catalog::{CapacityType, Market};
use fleetwright_engine::model::{Pool, Snapshot};
use fleetwright_engine::names;
use serde_json::{Value, json};

use super::check::{Check, Status, listed, quoted};
use super::{FIRST_ANSWER_WITHIN, Setup};
use crate::adapters::aws::{Caller, Sdk};
use crate::input::BadInput;

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
pub const GET_PARAMETER: &str = "ssm:GetParameter";
const SPOT_ROLE: &str = "AWSServiceRoleForEC2Spot";
/// It shows AWS's own answer to the credentials at hand.
const WHO_AM_I: &str = "aws sts get-caller-identity";

pub struct Account {
    pub sdk: Arc<Sdk>,
    pub aws: Aws,
    /// `None` where STS cannot be reached, and EC2 can.
    pub caller: Option<Caller>,
    pub cluster_name: String,
    is_shadow: bool,
}

pub fn is_denial(error: &CloudError) -> bool {
    error.meaning().kind == ErrorKind::Denied
}

impl Account {
    /// There is no account without a region and credentials that AWS accepts.
    pub async fn connect(setup: &Setup) -> Result<(Check, Option<Self>), BadInput> {
        const NAME: &str = "identity";
        let deadline = tokio::time::Instant::now() + FIRST_ANSWER_WITHIN;
        let trust = Sdk::trust()?;
        let Ok(Ok(sdk)) = tokio::time::timeout_at(deadline, Sdk::connect_trusting(None, trust)).await else {
            return Ok((
                Check::failed(NAME, "no AWS region is configured", "export AWS_REGION=us-east-1   # or yours"),
                None,
            ));
        };
        let (sdk, mut settings) = (Arc::new(sdk), setup.settings.clone());
        (settings.calls.aws_timeout, settings.calls.aws_attempts) = (CALL_TIMEOUT, 2);
        let aws = Aws::new(sdk.clone(), LiveSettings::fixed(settings), rand::random());
        let late = |_| CloudError::Unknown(format!("there was none within {} s", FIRST_ANSWER_WITHIN.as_secs()));
        let (caller, zones) = tokio::join!(
            tokio::time::timeout_at(deadline, sdk.caller()),
            tokio::time::timeout_at(deadline, sdk.zone_ids())
        );
        let reaches_ec2 = zones.is_ok_and(|zones| zones.as_ref().err().is_none_or(is_denial));
        let (check, caller) = match caller.map_err(late).flatten() {
            Ok(caller) => (Check::ok(NAME, format!("{} in {}", caller.arn, sdk.region())), Some(caller)),
            Err(error) if reaches_ec2 => {
                (Check::warning(NAME, format!("EC2 answers, but sts:GetCallerIdentity fails: {error}"), WHO_AM_I), None)
            }
            Err(error) => {
                let detail = format!("there are no credentials that AWS accepts, or no route to it: {error}");
                return Ok((Check::failed(NAME, detail, WHO_AM_I), None));
            }
        };
        Ok((
            check,
            Some(Self { sdk, aws, caller, cluster_name: setup.identity.name.clone(), is_shadow: setup.is_shadow }),
        ))
    }

    /// Makes one of the calls that the controller has no use for, within the same deadline as the others.
    pub async fn ask<'a, T, F>(&'a self, call: impl Fn(&'a Sdk) -> F) -> CloudResult<T>
    where
        F: Future<Output = CloudResult<T>>,
    {
        self.aws.call(Call::Iam, |_| call(&self.sdk)).await
    }

    /// The start of a command of the AWS CLI.
    pub fn cli(&self, words: &str) -> String {
        format!("aws --region {} {words}", quoted(self.sdk.region()))
    }

    /// The remedy for what the stack sets up.
    pub fn deploy_stack(&self) -> String {
        let stack = quoted(&format!("fleetwright-{}", self.cluster_name.replace('_', "-")));
        let rest = "--template-file deploy/cloudformation.yaml --capabilities CAPABILITY_IAM --parameter-overrides";
        // A stack keeps the parameters that are not given. `Shadow=true` would take the queue from one that acts.
        let (name, acts) = (quoted(&self.cluster_name), if self.is_shadow { "" } else { " Shadow=false" });
        self.cli(&format!("cloudformation deploy --stack-name {stack} {rest} ClusterName={name}{acts}"))
    }

    /// The remedy for a permission that only reads. Only parameters may hold secrets, and so need bounds.
    pub fn grant(&self, action: &str) -> String {
        match action {
            GET_PARAMETER => self.grant_parameters("public", &["/aws/service/*"]),
            _ => self.add_policy(&action.replace(':', "-"), json!({"Action": action, "Resource": "*"})),
        }
    }

    pub fn grant_parameters(&self, label: &str, names: &[&str]) -> String {
        let arn = |name: &&str| Some(self.caller.as_ref()?.parameter_arn(self.sdk.region(), name));
        let statement = json!({"Action": GET_PARAMETER, "Resource": Vec::from_iter(names.iter().filter_map(arn))});
        self.add_policy(&format!("ssm-GetParameter-{label}"), statement)
    }

    /// The stack's parameter for other node roles is no remedy, as it would delete the role that the stack has made.
    pub fn grant_passing(&self, roles: &[String]) -> String {
        let condition = json!({"StringEquals": {"iam:PassedToService": ["ec2.amazonaws.com", "ec2.amazonaws.com.cn"]}});
        self.add_policy("iam-PassRole", json!({"Action": "iam:PassRole", "Resource": roles, "Condition": condition}))
    }

    fn add_policy(&self, name: &str, mut statement: Value) -> String {
        let Some(role) = self.caller.as_ref().and_then(Caller::role_name) else { return self.deploy_stack() };
        statement["Effect"] = "Allow".into();
        let policy = json!({"Version": "2012-10-17", "Statement": [statement]});
        let (role, name, policy) = (quoted(role), quoted(name), quoted(&policy.to_string()));
        format!("aws iam put-role-policy --role-name {role} --policy-name {name} --policy-document {policy}")
    }

    /// For a check that could not be made, as this call failed.
    pub fn unchecked(&self, name: impl Display, action: &str, error: &CloudError) -> Check {
        if is_denial(error) {
            return Check::warning(
                name,
                format!("cannot be checked without the permission {action}"),
                self.grant(action),
            );
        }
        Check::warning(name, format!("cannot be checked, as {action} fails: {error}"), WHO_AM_I)
    }

    /// With estimates for prices, which decide nothing here.
    pub async fn market(&self) -> (Check, Option<Market>) {
        const NAME: &str = "region";
        match market::fetch_types(&self.aws).await {
            Ok(market) => {
                let (region, types, zones) = (&market.region, market.types.len(), market.zones.len());
                (Check::ok(NAME, format!("{region} has {types} instance types in {zones} zones")), Some(market))
            }
            Err(error) if is_denial(&error) => {
                let detail =
                    "cannot be checked without ec2:DescribeInstanceTypes and ec2:DescribeInstanceTypeOfferings";
                (Check::warning(NAME, detail, self.deploy_stack()), None)
            }
            Err(error) => (Check::failed(NAME, error, self.cli("ec2 describe-instance-type-offerings")), None),
        }
    }

    pub async fn cluster(&self, setup: &Setup, preview: Option<&Preview>) -> (Check, Option<Arc<EksCluster>>) {
        const NAME: &str = "cluster";
        let name = &setup.identity.name;
        let found = match preview {
            Some(preview) => preview.cluster().await,
            None => self.aws.call(Call::Eks, |cloud| cloud.describe_cluster(name)).await.map(|own| (own.into(), false)),
        };
        match found {
            Ok((cluster, false)) => {
                (Check::ok(NAME, format!("nodes join {name} at {}", cluster.endpoint)), Some(cluster))
            }
            Ok((cluster, true)) => {
                let detail =
                    format!("the API server is not that of the EKS cluster {name}, so no node would be launched");
                (
                    Check::failed(NAME, detail, self.cli(&format!("eks update-kubeconfig --name {}", quoted(name)))),
                    Some(cluster),
                )
            }
            Err(error) if is_denial(&error) => (self.unchecked(NAME, "eks:DescribeCluster", &error), None),
            Err(error) => (
                Check::failed(NAME, format!("EKS does not tell of {name}: {error}"), self.cli("eks list-clusters")),
                None,
            ),
        }
    }

    /// It is left out where no pool could buy spot.
    pub async fn spot_role(&self, snapshot: &Snapshot) -> Option<Check> {
        const NAME: &str = "spot role";
        let spot = CapacityType::Spot.name().into();
        let allows_spot =
            |pool: &Pool| pool.requirements.get(names::CAPACITY_TYPE).is_none_or(|own| own.allows(Some(&spot)));
        let is_needed = snapshot.valid_pools().any(|pool| allows_spot(pool));
        if !is_needed && !snapshot.pools.is_empty() {
            return None;
        }
        Some(match self.ask(|sdk| sdk.role_arn(SPOT_ROLE)).await {
            Ok(Some(_)) => Check::ok(NAME, format!("{SPOT_ROLE} exists")),
            Ok(None) => Check::new(
                NAME,
                if is_needed { Status::Failed } else { Status::Warning },
                format!("the account lacks the service-linked role {SPOT_ROLE}, so it can launch no spot"),
                "aws iam create-service-linked-role --aws-service-name spot.amazonaws.com",
            ),
            Err(error) => self.unchecked(NAME, "iam:GetRole", &error),
        })
    }

    /// It is left out unless the controller follows them.
    pub async fn zonal_shifts(&self, setup: &Setup, cluster: Option<&EksCluster>) -> Option<Check> {
        const NAME: &str = "zonal shifts";
        let arn = &cluster.filter(|_| setup.settings.offerings.zonal_shift)?.arn;
        Some(match self.aws.call(Call::ZonalShift, |cloud| cloud.get_zonal_shifts(arn)).await {
            Ok(shifts) if shifts.is_empty() => Check::ok(NAME, "no zone is shifted away from"),
            Ok(shifts) => Check::warning(
                NAME,
                format!(
                    "nothing is launched in {}, which is shifted away from",
                    listed(shifts.iter().map(|own| &own.zone_id))
                ),
                self.cli(&format!("arc-zonal-shift get-managed-resource --resource-identifier {}", quoted(arn))),
            ),
            Err(error) => self.unchecked(NAME, "arc-zonal-shift:GetManagedResource", &error),
        })
    }
}
