//! What each call needs to be allowed, after AWS's Service Authorization Reference.

use fleetwright_actors::ports::cloud::{CloudError, CloudResult, FleetRequest};
use fleetwright_engine::api::Tags;
use fleetwright_engine::catalog::CapacityType;

use super::account::{self, CLUSTER_ARN, QUEUE_ARN, REGION, RULE_ARN};
use super::policy::{self, Request};
use super::{State, Template};

/// EC2 has its own code for a call that IAM denies. Only its calls have a token bucket here.
pub(super) fn denial(action: &str) -> CloudError {
    let is_ec2 = super::limits::bucket(action).is_some();
    let code = if is_ec2 { "UnauthorizedOperation" } else { "AccessDenied" };
    CloudError::refused(code, format!("No policy allows {action} on this resource"))
}

pub(super) fn ec2_arn(kind: &str, id: &str) -> String {
    let owner = if kind == "image" { "" } else { account::ID };
    format!("arn:aws:ec2:{REGION}:{owner}:{kind}/{id}")
}

impl Request {
    pub(super) fn new(action: &str, resource: impl ToString) -> Self {
        let request = Self { action: action.to_owned(), resource: resource.to_string(), context: Default::default() };
        request.with("aws:RequestedRegion", REGION)
    }

    pub(super) fn with(mut self, key: &str, value: &str) -> Self {
        self.context.entry(key.to_owned()).or_default().push(value.to_owned());
        self
    }

    /// On a resource that has these tags.
    pub(super) fn on_tagged(self, tags: &Tags) -> Self {
        tags.iter().fold(self, |request, (key, value)| request.with(&format!("aws:ResourceTag/{key}"), value))
    }

    pub(super) fn adding(self, tags: &Tags) -> Self {
        let add = |request: Self, (key, value): (&String, &String)| {
            request.with(&format!("aws:RequestTag/{key}"), value).with("aws:TagKeys", key)
        };
        tags.iter().fold(self, add)
    }

    /// For the calls that need the same whatever they ask. The others are authorized where they are served.
    pub(super) fn of_plain_call(action: &str) -> Option<Self> {
        let (service, resource) = match action {
            "DescribeCluster" => ("eks", CLUSTER_ARN),
            "GetProducts" => ("pricing", "*"),
            "ListInstanceProfiles" => ("iam", "*"),
            "GetQueueUrl" | "GetQueueAttributes" | "ReceiveMessage" | "DeleteMessage" => ("sqs", QUEUE_ARN),
            "ListRuleNamesByTarget" => ("events", "*"),
            "DescribeRule" => ("events", RULE_ARN),
            "DescribeAccessEntry" => return None,
            _ if action.starts_with("Describe") => ("ec2", "*"),
            _ => return None,
        };
        Some(Self::new(&format!("{service}:{action}"), resource))
    }
}

/// The call makes a resource of this kind, and tags it as it does so.
pub(super) fn making(action: &str, kind: &str, tags: &Tags) -> [Request; 2] {
    let on_new = |action| Request::new(action, ec2_arn(kind, "new")).adding(tags);
    [on_new(action), on_new("ec2:CreateTags").with("ec2:CreateAction", action.trim_start_matches("ec2:"))]
}

pub(super) fn passing_role(role: &str) -> Request {
    Request::new("iam:PassRole", account::role_arn(role)).with("iam:PassedToService", "ec2.amazonaws.com")
}

impl State {
    pub(super) fn authorize(&mut self, requests: impl IntoIterator<Item = Request>) -> CloudResult<()> {
        for request in requests {
            let is_allowed = policy::OWN.allows(&request);
            let refusal = (!is_allowed).then(|| denial(request.action.rsplit(':').next().unwrap_or_default()));
            self.judged.as_mut().map(|judged| judged.insert(request, is_allowed));
            refusal.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// What RunInstances needs. `name` is that of the template, unless the call itself states all that one would.
    pub(super) fn launching(&self, name: Option<&str>, template: &Template, request: &FleetRequest) -> Vec<Request> {
        const ACTION: &str = "ec2:RunInstances";
        let using = |kind, id: &String| Request::new(ACTION, ec2_arn(kind, id));
        let mut all = vec![using("image", &template.image_id)];
        all.extend(template.security_group_ids.iter().map(|id| using("security-group", id)));
        all.extend(template.placement_group.iter().map(|id| using("placement-group", id)));
        all.extend(template.reservation.iter().map(|id| using("capacity-reservation", id)));
        all.extend(subnets(request).map(|id| using("subnet", id)));
        all.extend(name.map(|name| using_template(ACTION, name, template)));
        all.extend(["instance", "volume"].iter().flat_map(|kind| making(ACTION, kind, &request.tags)));
        all.extend(making(ACTION, "network-interface", &template.interface_tags));
        if request.capacity_type == CapacityType::Spot {
            all.extend(making(ACTION, "spot-instances-request", &template.spot_request_tags));
        }
        let role = self.profiles.get(&template.instance_profile).and_then(|profile| profile.role.as_ref());
        all.extend(role.map(|role| passing_role(role)));
        all
    }

    pub(super) fn authorize_new_template(&mut self, template: &Template) -> CloudResult<()> {
        self.authorize(making("ec2:CreateLaunchTemplate", "launch-template", &template.tags))
    }

    pub(super) fn may_delete_template(&mut self, name: &str) -> CloudResult<()> {
        let template = self.template(name)?;
        self.authorize([using_template("ec2:DeleteLaunchTemplate", name, &template)])
    }

    /// A fleet launches with its caller's own permissions.
    pub(super) fn authorize_fleet(&mut self, request: &FleetRequest, now: jiff::Timestamp) -> CloudResult<()> {
        const ACTION: &str = "ec2:CreateFleet";
        let mut all =
            Vec::from_iter(["fleet", "instance", "volume"].iter().flat_map(|kind| making(ACTION, kind, &request.tags)));
        all.extend(subnets(request).map(|id| Request::new(ACTION, ec2_arn("subnet", id))));
        for name in std::collections::BTreeSet::from_iter(request.overrides.iter().map(|entry| &entry.template)) {
            let template = self.template_to_launch(name, now)?;
            all.push(using_template(ACTION, name, &template));
            all.push(Request::new(ACTION, ec2_arn("image", &template.image_id)));
            all.extend(self.launching(Some(name), &template, request));
        }
        self.authorize(all).map_err(|_| denial("CreateFleet"))
    }
}

fn subnets(request: &FleetRequest) -> impl Iterator<Item = &String> {
    std::collections::BTreeSet::from_iter(request.overrides.iter().map(|entry| &entry.subnet_id)).into_iter()
}

fn using_template(action: &str, name: &str, template: &Template) -> Request {
    Request::new(action, ec2_arn("launch-template", &account::id("lt", name))).on_tagged(&template.tags)
}
