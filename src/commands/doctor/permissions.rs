//! Each of the controller's permissions in AWS. A read is made, and a write is tried in a dry run where there is something
//! to try it on. IAM's policy simulator is asked about the rest.

use std::collections::BTreeMap;

use fleetwright_actors::ports::buckets::Call;
use fleetwright_actors::ports::cloud::{self, CloudError, CloudResult, EksCluster, Filter, Product};
use fleetwright_actors::ports::error_codes::{ErrorKind, Subject};
use fleetwright_engine::api::{AmiFamily, NodeClassSpec, PlacementGroupSelector, Tags};
use fleetwright_engine::model::Snapshot;
use fleetwright_engine::names;
use fleetwright_engine::offerings::images;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};

use super::Setup;
use super::account::{Account, is_denial};
use super::check::{Check, Status};
use super::classes::Examined;
use crate::adapters::aws::{Caller, Decision};

/// No resource has this name, and AWS says so only to a caller who may ask.
const ABSENT: &str = "fleetwright-doctor";
const SIMULATOR: &str = "iam:SimulatePrincipalPolicy";

pub async fn checks(
    account: &Account,
    setup: &Setup,
    cluster: Option<&EksCluster>,
    classes: &[Examined],
    snapshot: &Snapshot,
) -> Vec<Check> {
    let prober = Prober { account, setup, classes };
    let writes = async { if setup.is_shadow { Vec::new() } else { prober.writes(snapshot).await } };
    let (mut checks, writes) = tokio::join!(join_all(prober.reads(cluster)), writes);
    checks.extend(writes);
    checks.sort_by(|a, b| a.name.cmp(&b.name));
    checks
}

#[derive(Clone, Copy)]
struct Prober<'a> {
    account: &'a Account,
    setup: &'a Setup,
    classes: &'a [Examined],
}

/// A write, as the policy simulator is told of it.
struct Write {
    action: &'static str,
    resources: Vec<String>,
    context: BTreeMap<String, Vec<String>>,
    /// The answer to its dry run, if one was made.
    dry_run: Option<CloudResult<()>>,
    is_needed: bool,
}

impl<'a> Prober<'a> {
    /// Where there is no class yet, the first may well need it.
    fn is_used(&self, uses: impl Fn(&NodeClassSpec) -> bool) -> bool {
        self.classes.is_empty() || self.classes.iter().any(|own| uses(&own.class.spec))
    }

    fn verdict(&self, action: &str, answer: &CloudResult<()>, is_needed: bool, how: &str, remedy: String) -> Check {
        let Err(error) = answer else { return Check::ok(action, format!("allowed, by {how}")) };
        let status = if is_needed { Status::Failed } else { Status::Warning };
        let without = if is_needed { "" } else { "; the controller works without it here" };
        match error.meaning().kind {
            ErrorKind::Denied => Check::new(action, status, format!("denied, by {how}: {error}{without}"), remedy),
            ErrorKind::Passing if *error == CloudError::Throttled => {
                Check::warning(action, error, "fleetwright doctor")
            }
            _ => Check::new(action, status, format!("{error}{without}"), "aws sts get-caller-identity"),
        }
    }

    fn read<T, F>(
        self,
        action: &'a str,
        is_needed: bool,
        bucket: Call,
        call: impl Fn() -> F + 'a,
    ) -> LocalBoxFuture<'a, Check>
    where
        F: Future<Output = CloudResult<T>> + 'a,
        T: 'a,
    {
        let probe = async move {
            let is_absent = |error: &CloudError| {
                error.code().is_some_and(|code| {
                    ["NotFound", "NoSuch", "NotExist", ".Unknown"].iter().any(|own| code.contains(own))
                })
            };
            let answer = self.account.aws.call(bucket, |_| call()).await.map(drop);
            let answer = answer.or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) });
            self.verdict(action, &answer, is_needed, "a call", self.account.grant(action))
        };
        probe.boxed_local()
    }

    fn reads(self, cluster: Option<&'a EksCluster>) -> Vec<LocalBoxFuture<'a, Check>> {
        let (cloud, Setup { identity, settings, is_shadow }): (&dyn cloud::Cloud, _) = (&*self.account.sdk, self.setup);
        // A filter keeps the answer small.
        macro_rules! describe {
            ($call:ident, $is_needed:expr, $method:ident $(, $before:expr)? $(; $after:expr)?) => {
                self.read(concat!("ec2:", stringify!($call)), $is_needed, Call::$call, move || async move {
                    cloud.$method($($before,)? &[Filter::tag(ABSENT, "*")], $($after,)? None).await
                })
            };
        }
        let has = |uses: fn(&NodeClassSpec) -> bool| self.classes.iter().any(|own| uses(&own.class.spec));
        let mut all = vec![
            describe!(DescribeSubnets, true, describe_subnets),
            describe!(DescribeSecurityGroups, true, describe_security_groups),
            describe!(DescribeImages, true, describe_images; &["self".to_owned()]),
            describe!(DescribeInstances, true, describe_instances),
            describe!(DescribeLaunchTemplates, !is_shadow, describe_launch_templates),
            self.read(
                "ec2:DescribeCapacityReservations",
                has(|spec| spec.capacity_reservation_selector_terms.is_some()),
                Call::DescribeCapacityReservations,
                move || cloud.describe_capacity_reservations(None, &[], None),
            ),
            self.read("ec2:DescribeInstanceStatus", false, Call::DescribeInstanceStatus, move || {
                cloud.describe_instance_status(&[], None)
            }),
            self.read("ec2:DescribeInstanceTypes", true, Call::DescribeInstanceTypes, move || {
                cloud.describe_instance_types(None)
            }),
            self.read("ec2:DescribeInstanceTypeOfferings", true, Call::DescribeInstanceTypeOfferings, move || {
                cloud.describe_instance_type_offerings(None)
            }),
            self.read("ec2:DescribeSpotPriceHistory", false, Call::DescribeSpotPriceHistory, move || {
                cloud.describe_spot_price_history(jiff::Timestamp::now(), None)
            }),
            self.read("ec2:DescribeAvailabilityZones", false, Call::DescribeAvailabilityZones, move || {
                self.account.sdk.zone_ids()
            }),
            self.read(
                "ec2:DescribePlacementGroups",
                has(|spec| spec.placement_group_selector.is_some()),
                Call::DescribePlacementGroups,
                move || async move {
                    cloud
                        .describe_placement_group(&PlacementGroupSelector { name: Some(ABSENT.to_owned()), id: None })
                        .await
                },
            ),
            self.read("eks:DescribeCluster", identity.endpoint.is_none(), Call::Eks, move || {
                cloud.describe_cluster(&identity.name)
            }),
            self.read("ssm:GetParameter", self.is_used(|spec| spec.alias().is_some()), Call::Ssm, move || async move {
                let variants =
                    images::variants(AmiFamily::AL2023, cluster.map_or("1.31", |own| &own.version), "latest");
                cloud.get_parameter(variants.first().map_or("", |own| &own.parameter)).await
            }),
        ];
        let uses_roles = !is_shadow && self.is_used(|spec| spec.role.is_some());
        if uses_roles || !settings.market.isolated_vpc {
            all.push(
                self.read("iam:GetInstanceProfile", uses_roles, Call::Iam, move || cloud.get_instance_profile(ABSENT)),
            );
            all.push(self.read("iam:ListInstanceProfiles", !is_shadow, Call::Iam, move || {
                cloud.list_instance_profiles("/fleetwright-doctor/", None)
            }));
        }
        if fleetwright_actors::supply::market::has_price_list(settings, cloud.region()) {
            all.push(self.read("pricing:GetProducts", false, Call::Pricing, move || {
                cloud.get_products(Product::BareMetal, None)
            }));
        }
        if let Some(cluster) = cluster.filter(|_| settings.offerings.zonal_shift) {
            let action = "arc-zonal-shift:GetManagedResource";
            all.push(self.read(action, true, Call::ZonalShift, move || cloud.get_zonal_shifts(&cluster.arn)));
        }
        if let Some(queue) = identity.interruption_queue.as_deref().filter(|_| !is_shadow) {
            all.push(self.read("sqs:GetQueueUrl", true, Call::Sqs, move || cloud.get_queue_url(queue)));
        }
        all
    }

    async fn writes(&self, snapshot: &Snapshot) -> Vec<Check> {
        let (account, caller) = (self.account, self.account.caller.as_ref());
        let principal = match caller.and_then(Caller::role_name) {
            // The ARN of a session leaves out its role's path.
            Some(role) => account.ask(|sdk| sdk.role_arn(role)).await.ok().flatten(),
            None => None,
        };
        let principal = principal.or(caller.map(Caller::principal));
        let check = async |write: Write| {
            let Write { action, is_needed, .. } = write;
            // Any other refusal comes before the policy is asked, or says nothing of it.
            let is_clear = |answer: &CloudResult<()>| {
                let Err(error) = answer else { return true };
                is_denial(error) || (!error.is_lasting() && error.meaning().subject == Subject::Other)
            };
            if let Some(answer) = write.dry_run.filter(is_clear) {
                return self.verdict(action, &answer, is_needed, "a dry run", account.deploy_stack());
            }
            let Some(principal) = &principal else {
                return Check::warning(
                    action,
                    "cannot be checked without sts:GetCallerIdentity",
                    "aws sts get-caller-identity",
                );
            };
            for resource in &write.resources {
                match account.ask(|sdk| sdk.simulate(principal, action, resource, &write.context)).await {
                    Ok(Decision::Allowed) => {}
                    Ok(Decision::DeniedByOrganization) => {
                        let detail = "IAM's simulator says that a service control policy denies it, and may be wrong";
                        return Check::warning(
                            action,
                            detail,
                            "aws organizations list-policies --filter SERVICE_CONTROL_POLICY",
                        );
                    }
                    Ok(Decision::Denied) => {
                        let remedy = match action {
                            "iam:PassRole" => account.grant_passing(&write.resources),
                            _ => account.deploy_stack(),
                        };
                        let denial =
                            Err(CloudError::refused("AccessDenied", format!("no policy allows it on {resource}")));
                        return self.verdict(action, &denial, is_needed, "IAM's simulator", remedy);
                    }
                    Err(error) => return account.unchecked(action, SIMULATOR, &error),
                }
            }
            self.verdict(action, &Ok(()), is_needed, "IAM's simulator", String::new())
        };
        let writes = self.ec2_writes(snapshot).await.into_iter().chain(self.other_writes());
        join_all(writes.map(check)).await
    }

    fn arn(&self, service: &str, resource: &str) -> String {
        let region = cloud::Cloud::region(&*self.account.sdk);
        self.account.caller.as_ref().map(|caller| caller.arn_of(service, region, resource)).unwrap_or_default()
    }

    /// Those that the controller puts on what it makes.
    fn tags(&self) -> Tags {
        let (cluster, region) = (&self.setup.identity.name, cloud::Cloud::region(&*self.account.sdk));
        let owner = format!("kubernetes.io/cluster/{cluster}");
        let own = [(&*owner, "owned"), (names::CLUSTER_NAME_TAG, cluster), (names::REGION, region)];
        let all = own.into_iter().chain([names::NODE_POOL, names::NODE_CLASS].map(|key| (key, "default")));
        all.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    /// For a call that puts the tags `added` on a resource which has the controller's own.
    fn context(&self, added: &Tags) -> BTreeMap<String, Vec<String>> {
        let keyed =
            |kind: &str, (key, value): (&String, &String)| (format!("aws:{kind}Tag/{key}"), vec![value.clone()]);
        let mut context = BTreeMap::from_iter(self.tags().iter().map(|tag| keyed("Resource", tag)));
        context.extend(added.iter().map(|tag| keyed("Request", tag)));
        context.extend((!added.is_empty()).then(|| ("aws:TagKeys".to_owned(), added.keys().cloned().collect())));
        context.insert("aws:RequestedRegion".to_owned(), vec![cloud::Cloud::region(&*self.account.sdk).to_owned()]);
        context
    }

    /// `None` if there is nothing to try it on.
    async fn dry_run<T: Copy, F>(&self, bucket: Call, on: Option<T>, call: impl Fn(T) -> F) -> Option<CloudResult<()>>
    where
        F: Future<Output = CloudResult<()>>,
    {
        let on = on?;
        Some(self.account.aws.call(bucket, |_| call(on)).await)
    }

    async fn ec2_writes(&self, snapshot: &Snapshot) -> Vec<Write> {
        let (Account { aws, sdk, .. }, none, all) = (self.account, Tags::new(), self.tags());
        let name = Tags::from([(names::NODE_CLAIM.to_owned(), ABSENT.to_owned())]);
        let sample = self.classes.iter().find_map(|own| own.sample.as_ref());
        let with_template = self.classes.iter().find_map(|own| own.sample.as_ref().zip(own.template.as_deref()));
        let fleet = with_template.and_then(|(sample, template)| sample.requests_from(template).into_iter().next());
        let serving = snapshot.claims().values().filter(|claim| snapshot.has_ready_node(claim) && !claim.is_deleting());
        let instance = serving.filter_map(|claim| claim.provider_id().and_then(cloud::instance_id)).next();
        // The policy denies all on an instance that EC2 has forgotten.
        let listed = async |id| aws.call(Call::DescribeInstances, |cloud| cloud.describe_instance(id)).await.ok();
        let instance = match instance {
            Some(id) => listed(id).await.map(|own| own.id),
            None => None,
        };
        let (instance, template) = (instance.as_deref(), with_template.map(|(_, name)| name));
        let (create, launch, delete, tag, terminate) = tokio::join!(
            self.dry_run(Call::CreateLaunchTemplate, sample, |own| sdk.dry_run_create_template(ABSENT, &own.template)),
            self.dry_run(Call::CreateFleet, fleet.as_ref(), |own| cloud::Cloud::dry_run_fleet(&**sdk, own)),
            self.dry_run(Call::DeleteLaunchTemplate, template, |own| sdk.dry_run_delete_template(own)),
            self.dry_run(Call::CreateTags, instance, |own| sdk.dry_run_create_tags(own, &name)),
            self.dry_run(Call::TerminateInstances, instance, |own| sdk.dry_run_terminate(own)),
        );
        // A class that the policy does not allow has a check of its own.
        let dry_runs = || self.classes.iter().filter_map(|own| own.dry_run.clone());
        let run = dry_runs().find(Result::is_ok).or_else(|| dry_runs().next());
        let write = |action, kinds: &[&str], added, dry_run, is_needed| Write {
            action,
            resources: kinds.iter().map(|kind| self.arn("ec2", &format!("{kind}/{ABSENT}"))).collect(),
            context: self.context(added),
            dry_run,
            is_needed,
        };
        vec![
            write("ec2:CreateLaunchTemplate", &["launch-template"], &all, create, true),
            write("ec2:CreateFleet", &["fleet", "instance", "launch-template"], &all, launch, true),
            write("ec2:RunInstances", &["instance", "network-interface", "volume"], &all, run, true),
            write("ec2:DeleteLaunchTemplate", &["launch-template"], &none, delete, true),
            write("ec2:CreateTags", &["instance"], &name, tag, false),
            write("ec2:TerminateInstances", &["instance"], &none, terminate, true),
        ]
    }

    /// None of these has a dry run. To receive a message would hide it from the controller.
    fn other_writes(&self) -> Vec<Write> {
        let write = |action, resources, context| Write { action, resources, context, dry_run: None, is_needed: true };
        let mut all = Vec::new();
        let caller = self.account.caller.as_ref();
        if self.is_used(|spec| spec.role.is_some()) {
            let profile =
                Vec::from_iter(caller.map(|own| own.iam_arn(&format!("instance-profile/karpenter/{ABSENT}"))));
            for action in ["iam:CreateInstanceProfile", "iam:TagInstanceProfile"] {
                all.push(write(action, profile.clone(), self.context(&self.tags())));
            }
            for action in
                ["iam:AddRoleToInstanceProfile", "iam:RemoveRoleFromInstanceProfile", "iam:DeleteInstanceProfile"]
            {
                all.push(write(action, profile.clone(), self.context(&Tags::new())));
            }
        }
        let roles = Vec::from_iter(self.classes.iter().filter_map(|own| own.role.clone()));
        if !roles.is_empty() {
            let service = ("iam:PassedToService".to_owned(), vec!["ec2.amazonaws.com".to_owned()]);
            all.push(write("iam:PassRole", roles, [service].into()));
        }
        if let Some(queue) = &self.setup.identity.interruption_queue {
            let region = ("aws:RequestedRegion".to_owned(), vec![cloud::Cloud::region(&*self.account.sdk).to_owned()]);
            all.extend(
                ["sqs:ReceiveMessage", "sqs:DeleteMessage"]
                    .map(|own| write(own, vec![self.arn("sqs", queue)], [region.clone()].into())),
            );
        }
        all
    }
}
