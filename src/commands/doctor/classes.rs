//! What each EC2NodeClass selects, and whether a node of it could launch and join.

use std::sync::Arc;

use fleetwright_actors::ports::buckets::Call;
use fleetwright_actors::ports::cloud::{CloudError, CloudResult, EksCluster, Subnet};
use fleetwright_actors::ports::error_codes::Subject;
use fleetwright_actors::supply::node_class::{Preview, Sample, Selection};
use fleetwright_engine::api::{self, NodeClass, SubnetStatus};
use fleetwright_engine::catalog::Market;
use fleetwright_engine::model::Snapshot;
use fleetwright_engine::offerings::places::{PlacementGroup, Reservation};

use super::account::{Account, GET_PARAMETER, is_denial};
use super::check::{Check, Status, listed, quoted};
use crate::output::counted;

/// A subnet with fewer is full after a few nodes, as each pod takes one too.
const FEW_ADDRESSES: u32 = 64;

pub struct Examined {
    /// With what it selects in its status.
    pub class: NodeClass,
    /// Whether each selector that it needs has found something.
    pub is_resolved: bool,
    pub reservations: Vec<Reservation>,
    pub placement_group: Option<PlacementGroup>,
    /// The ARN of its nodes' role.
    pub role: Option<String>,
    pub sample: Option<Sample>,
    /// One that the controller has made for it.
    pub template: Option<String>,
    /// The answer to a dry run of RunInstances.
    pub dry_run: Option<CloudResult<()>>,
    pub checks: Vec<Check>,
}

/// Also puts what each class selects into the snapshot.
pub async fn examine(
    account: &Account,
    preview: &Preview,
    cluster: &EksCluster,
    market: Option<&Market>,
    snapshot: &mut Snapshot,
) -> Vec<Examined> {
    let known = snapshot.clone();
    let one = async |class: &Arc<NodeClass>| {
        let mut examiner = Examiner { account, class: NodeClass::clone(class), checks: Vec::new() };
        let (mut examined, is_valid) = (examiner.blank(), examiner.validate());
        if is_valid {
            let (selection, templates) = tokio::join!(preview.select(class), preview.templates(class));
            examined.template = templates.unwrap_or_default().pop();
            examiner.judge(selection, &mut examined);
            examined.role = examiner.role().await;
            examiner.access(examined.role.as_deref()).await;
            examiner.launch(preview, cluster, &known, market, &mut examined).await;
        }
        Examined { class: examiner.class, checks: examiner.checks, ..examined }
    };
    let all = futures::future::join_all(known.classes.values().map(one)).await;
    for Examined { class, .. } in &all {
        snapshot.classes.insert(class.name().into(), Arc::new(class.clone()));
    }
    all
}

struct Examiner<'a> {
    account: &'a Account,
    class: NodeClass,
    checks: Vec<Check>,
}

impl Examiner<'_> {
    fn blank(&self) -> Examined {
        let (reservations, placement_group, role, sample, template, dry_run, checks) = Default::default();
        let class = self.class.clone();
        Examined { class, is_resolved: false, reservations, placement_group, role, sample, template, dry_run, checks }
    }

    fn name(&self, part: &str) -> String {
        format!("class {}: {part}", self.class.name())
    }

    fn edit(&self) -> String {
        format!("kubectl edit ec2nodeclass {}", quoted(self.class.name()))
    }

    fn add(&mut self, part: &str, status: Status, detail: String) {
        let remedy = if status == Status::Ok { String::new() } else { self.edit() };
        self.checks.push(Check::new(self.name(part), status, detail, remedy));
    }

    /// Notes that a part cannot be checked, if the call for it has failed.
    fn answer<T>(&mut self, part: &str, action: &str, answer: CloudResult<T>) -> Option<T> {
        match &answer {
            Ok(_) => {}
            Err(error) if error.is_lasting() && !is_denial(error) => self.add(part, Status::Failed, error.to_string()),
            // The controller makes the same calls to EC2 and SSM.
            Err(error) if is_denial(error) && action.starts_with("ec2:") => self.denied(part, action, error),
            Err(error) => self.checks.push(self.account.unchecked(self.name(part), action, error)),
        }
        answer.ok()
    }

    fn denied(&mut self, part: &str, action: &str, error: &CloudError) {
        // Images take two calls, and AWS names the one that it denies.
        let action = if error.to_string().contains("GetParameter") { GET_PARAMETER } else { action };
        let terms = self.class.spec.ami_selector_terms.iter();
        let remedy = match &Vec::from_iter(terms.filter_map(|term| term.ssm_parameter.as_deref()))[..] {
            names @ [_, ..] if action == GET_PARAMETER => self.account.grant_parameters(self.class.name(), names),
            _ => self.account.grant(action),
        };
        self.checks.push(Check::failed(self.name(part), format!("{action} is not allowed for it: {error}"), remedy));
    }

    /// As `answer`, for a selector, which must find something.
    fn found<T>(&mut self, part: &str, field: &str, action: &str, answer: CloudResult<Vec<T>>) -> Vec<T> {
        let found = self.answer(part, action, answer);
        if found.as_ref().is_some_and(Vec::is_empty) {
            self.add(part, Status::Failed, format!("spec.{field} matches nothing"));
        }
        found.unwrap_or_default()
    }

    fn validate(&mut self) -> bool {
        let problem =
            api::validate::check_class(&self.class).and_then(|()| fleetwright_actors::user_data::check(&self.class));
        problem.map_err(|error| self.add("spec", Status::Failed, error.to_string())).is_ok()
    }

    fn judge(&mut self, selection: Selection, examined: &mut Examined) {
        let subnets = self.found("subnets", "subnetSelectorTerms", "ec2:DescribeSubnets", selection.subnets);
        self.judge_addresses(&subnets);
        let (part, action) = ("security groups", "ec2:DescribeSecurityGroups");
        let groups = self.found(part, "securityGroupSelectorTerms", action, selection.security_groups);
        if !groups.is_empty() {
            self.add(part, Status::Ok, listed(groups.iter().map(|group| &group.id)));
        }
        let amis = self.found("images", "amiSelectorTerms", "ec2:DescribeImages", selection.amis);
        match amis.iter().find(|ami| ami.deprecated == Some(true)) {
            Some(ami) => self.add("images", Status::Warning, format!("{} is deprecated", ami.id)),
            None if amis.is_empty() => {}
            None => self.add("images", Status::Ok, listed(amis.iter().map(|ami| &ami.id))),
        }
        examined.is_resolved = !(subnets.is_empty() || groups.is_empty() || amis.is_empty());
        if self.class.spec.capacity_reservation_selector_terms.is_some()
            && let Some(found) = self.answer("reservations", "ec2:DescribeCapacityReservations", selection.reservations)
        {
            match &found[..] {
                [] => self.add("reservations", Status::Warning, "it selects no reservation that is active".to_owned()),
                all => self.add("reservations", Status::Ok, listed(all.iter().map(|own| &own.status.id))),
            }
            examined.reservations = found;
        }
        if self.class.spec.placement_group_selector.is_some() {
            let (part, found) = ("placement group", selection.placement_group.map(Vec::from_iter));
            examined.placement_group =
                self.found(part, "placementGroupSelector", "ec2:DescribePlacementGroups", found).pop();
            match &examined.placement_group {
                Some(group) => self.add(part, Status::Ok, group.id.clone()),
                None => examined.is_resolved = false,
            }
        }
        let status = &mut self.class.status;
        status.capacity_reservations = examined.reservations.iter().map(|own| own.status.clone()).collect();
        (status.subnets, status.security_groups, status.amis) =
            (subnets.into_iter().map(SubnetStatus::from).collect(), groups, amis);
    }

    /// In each zone, the subnet with the most free addresses comes first.
    fn judge_addresses(&mut self, subnets: &[Subnet]) {
        let best = Vec::from_iter(subnets.chunk_by(|a, b| a.zone == b.zone).map(|zone| &zone[0]));
        let Some(tightest) = best.iter().min_by_key(|own| own.free_addresses) else { return };
        let free = listed(best.iter().map(|own| format!("{} in {}", own.free_addresses, own.zone)));
        let detail = format!("{}; the most free addresses are {free}", counted(subnets.len(), "subnet"));
        let status = match tightest.free_addresses {
            FEW_ADDRESSES.. => return self.add("subnets", Status::Ok, detail),
            _ if best.iter().all(|own| own.free_addresses == 0) => Status::Failed,
            _ => Status::Warning,
        };
        self.add("subnets", status, format!("{detail}, and {} is nearly full", tightest.id));
    }

    /// Checks the instance profile, and returns the ARN of its role.
    async fn role(&mut self) -> Option<String> {
        const PART: &str = "instance profile";
        let account = self.account;
        let name = match (self.class.spec.role.clone(), self.class.spec.instance_profile.clone()) {
            (Some(role), _) => role.rsplit('/').next().unwrap_or(&role).to_owned(),
            (None, profile) => {
                let profile = profile?;
                let held = account.aws.call(Call::Iam, |cloud| cloud.get_instance_profile(&profile)).await;
                let held = self.answer(PART, "iam:GetInstanceProfile", held)?;
                if held.is_none() {
                    self.add(PART, Status::Failed, format!("{profile} has no role"));
                }
                self.class.status.instance_profile = Some(profile);
                held?
            }
        };
        match self.answer(PART, "iam:GetRole", account.ask(|sdk| sdk.role_arn(&name)).await) {
            Some(Some(arn)) => {
                self.add(PART, Status::Ok, format!("nodes get the role {arn}"));
                Some(arn)
            }
            Some(None) => {
                self.add(PART, Status::Failed, format!("the role {name} does not exist"));
                None
            }
            // Most roles have no path.
            None => account.caller.as_ref().map(|caller| caller.iam_arn(&format!("role/{name}"))),
        }
    }

    async fn access(&mut self, role: Option<&str>) {
        let (Some(role), account, name) = (role, self.account, self.name("access")) else { return };
        let cluster = &account.cluster_name;
        let wanted = if self.class.spec.family().windows().is_some() { "EC2_WINDOWS" } else { "EC2_LINUX" };
        let entry = format!("--cluster-name {} --principal-arn {}", quoted(cluster), quoted(role));
        let create = account.cli(&format!("eks create-access-entry {entry} --type {wanted}"));
        let by_config_map = || {
            let detail =
                format!("{role} has no access entry, so its nodes join only if the ConfigMap aws-auth names it");
            Check::warning(&name, detail, "kubectl get configmap aws-auth --namespace kube-system --output yaml")
        };
        let (kind, mode) = tokio::join!(
            account.ask(|sdk| sdk.access_entry_type(cluster, role)),
            account.ask(|sdk| sdk.authentication_mode(cluster))
        );
        self.checks.push(match (kind, mode.as_deref()) {
            // An entry for Windows has the groups of one for Linux, and one more.
            (Ok(Some(kind)), _) if kind == wanted || kind == "EC2_WINDOWS" => Check::ok(&name, format!("{role} may join the cluster")),
            // Other nodes may depend on that entry, and its type cannot be changed.
            (Ok(Some(kind)), _) => Check::failed(
                &name,
                format!("the access entry of {role} has the type {kind}, and its nodes need {wanted}; give the class another role"),
                self.edit(),
            ),
            (Ok(None), Ok("API")) => Check::failed(
                &name,
                format!("{role} has no access entry, so its nodes cannot join the cluster"),
                create,
            ),
            (Ok(None), _) | (_, Ok("CONFIG_MAP")) => by_config_map(),
            (Err(error), _) => account.unchecked(&name, "eks:DescribeAccessEntry", &error),
        });
    }

    async fn launch(
        &mut self,
        preview: &Preview,
        cluster: &EksCluster,
        snapshot: &Snapshot,
        market: Option<&Market>,
        examined: &mut Examined,
    ) {
        const PART: &str = "launch";
        let sample = match preview.sample(&self.class, cluster, snapshot, market) {
            Ok(sample) if examined.is_resolved && !sample.requests.is_empty() => sample,
            Ok(_) => return,
            Err(error) => return self.add("spec", Status::Failed, format!("spec.userData: {error}")),
        };
        let mut answer = Ok(());
        // A policy may allow only some of the subnets.
        for request in &sample.requests {
            answer = self
                .account
                .aws
                .call(Call::RunInstances, |_| self.account.sdk.dry_run_launch(&sample.template, request))
                .await;
            if !answer.as_ref().is_err_and(is_denial) {
                break;
            }
        }
        let kind = &sample.instance_type;
        match &answer {
            Ok(()) => self.add(PART, Status::Ok, format!("a dry run with {kind} passes")),
            Err(error) if is_denial(error) => {
                let detail = format!("ec2:RunInstances is not allowed for it: {error}");
                self.checks.push(Check::failed(self.name(PART), detail, self.account.deploy_stack()));
            }
            Err(error) => {
                let is_its_own = matches!(error.meaning().subject, Subject::Class | Subject::Profile);
                let status = if is_its_own { Status::Failed } else { Status::Warning };
                self.add(PART, status, format!("a dry run with {kind} fails: {error}"));
            }
        }
        (examined.sample, examined.dry_run) = (Some(sample), Some(answer));
    }
}
