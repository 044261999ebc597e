//! Whether EC2's notices would reach the controller.

use fleetwright_actors::ports::buckets::Call;
use serde_json::Value;
use wildmatch::WildMatch;

use super::Setup;
use super::account::{Account, is_denial};
use super::check::{Check, Status, listed, quoted};
use crate::adapters::aws::{QueueSetup, Rule};

const QUEUE: &str = "queue";
const RULES: &str = "queue rules";
/// Each with its source. Without the first, a spot node ends undrained.
const NOTICES: [(&str, &str); 5] = [
    ("EC2 Spot Instance Interruption Warning", "aws.ec2"),
    ("EC2 Instance State-change Notification", "aws.ec2"),
    ("EC2 Instance Rebalance Recommendation", "aws.ec2"),
    ("EC2 Capacity Reservation Instance Interruption Warning", "aws.ec2"),
    ("AWS Health Event", "aws.health"),
];

pub async fn checks(account: &Account, setup: &Setup) -> Vec<Check> {
    let name = match &setup.identity.interruption_queue {
        _ if setup.is_shadow => return Vec::new(),
        Some(name) => name,
        None => {
            let detail = "INTERRUPTION_QUEUE is not set, so spot nodes would end without being drained";
            let stack = quoted(&format!("fleetwright-{}", account.cluster_name));
            let query = quoted("Stacks[0].Outputs[?OutputKey=='QueueName'].OutputValue");
            let ask = account
                .cli(&format!("cloudformation describe-stacks --stack-name {stack} --output text --query {query}"));
            return vec![Check::warning(QUEUE, detail, format!("export INTERRUPTION_QUEUE=$({ask})"))];
        }
    };
    let url = match account.aws.call(Call::Sqs, |cloud| cloud.get_queue_url(name)).await {
        Ok(url) => url,
        Err(error) if is_denial(&error) || !error.is_lasting() => {
            return vec![account.unchecked(QUEUE, "sqs:GetQueueUrl", &error)];
        }
        Err(error) => return vec![Check::failed(QUEUE, format!("{name}: {error}"), account.cli("sqs list-queues"))],
    };
    let rules = match account.ask(|sdk| sdk.queue_setup(&url)).await {
        Ok(queue) => rules(account, &queue).await,
        Err(error) => account.unchecked(RULES, "sqs:GetQueueAttributes", &error),
    };
    vec![Check::ok(QUEUE, url), rules]
}

async fn rules(account: &Account, queue: &QueueSetup) -> Check {
    let names = match account.ask(|sdk| sdk.rules_for(&queue.arn)).await {
        Ok(names) => names,
        Err(error) => return account.unchecked(RULES, "events:ListRuleNamesByTarget", &error),
    };
    let rules = match futures::future::try_join_all(names.iter().map(|name| account.ask(|sdk| sdk.rule(name)))).await {
        Ok(rules) => rules,
        Err(error) => return account.unchecked(RULES, "events:DescribeRule", &error),
    };
    let arrives =
        |notice| rules.iter().any(|rule| rule.is_enabled && selects(rule, notice) && lets_in(&queue.policy, rule));
    let lost = Vec::from_iter(NOTICES.into_iter().filter(|notice| !arrives(*notice)));
    let Some(first) = lost.first() else {
        return Check::ok(RULES, format!("each kind of notice comes by {}", listed(&names)));
    };
    let (why, remedy) = match rules.iter().find(|rule| selects(rule, *first)) {
        Some(rule) if !rule.is_enabled => (
            format!("the rule {} is disabled", rule.name),
            account.cli(&format!("events enable-rule --name {}", quoted(&rule.name))),
        ),
        Some(rule) => (format!("the queue's policy does not let the rule {} send", rule.name), account.deploy_stack()),
        None => ("no rule sends it".to_owned(), account.deploy_stack()),
    };
    let status = if *first == NOTICES[0] { Status::Failed } else { Status::Warning };
    Check::new(
        RULES,
        status,
        format!("the queue gets no {}, as {why}", listed(lost.iter().map(|(kind, _)| kind))),
        remedy,
    )
}

fn one_or_more(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A pattern with a matcher other than a value or a prefix is given the benefit of the doubt.
fn selects(rule: &Rule, (kind, source): (&str, &str)) -> bool {
    let allows = |field: &str, value: &str| {
        let matches = |own: &Value| match own.as_str() {
            Some(exact) => exact == value,
            None => own["prefix"].as_str().is_none_or(|prefix| value.starts_with(prefix)),
        };
        one_or_more(&rule.pattern[field]).iter().any(matches)
    };
    rule.pattern.is_object() && allows("source", source) && allows("detail-type", kind)
}

fn lets_in(policy: &Value, rule: &Rule) -> bool {
    let has = |patterns: &Value, text: &str| {
        one_or_more(patterns)
            .iter()
            .filter_map(Value::as_str)
            .any(|own| WildMatch::new_case_insensitive(own).matches(text))
    };
    one_or_more(&policy["Statement"]).iter().any(|own| {
        let principal = &own["Principal"];
        let operators = own["Condition"].as_object().into_iter().flatten().filter(|(name, _)| !name.contains("Not"));
        let mut sources = operators.filter_map(|(_, keys)| keys.get("aws:SourceArn"));
        own["Effect"] == "Allow"
            && has(&own["Action"], "sqs:SendMessage")
            && [principal, &principal["AWS"], &principal["Service"]].iter().any(|who| has(who, "events.amazonaws.com"))
            && sources.all(|sources| has(sources, &rule.arn))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rule(pattern: Value) -> Rule {
        Rule { name: "own".to_owned(), arn: "arn:rule/own".to_owned(), is_enabled: true, pattern }
    }

    #[test]
    fn a_rule_selects_by_source_and_by_kind() {
        let selected = |pattern| {
            NOTICES.map(|notice| selects(&rule(Value::clone(pattern)), notice)).iter().filter(|is| **is).count()
        };
        let patterns = [
            json!({"source": ["aws.ec2"]}),
            json!({"source": ["aws.ec2"], "detail-type": [NOTICES[0].0]}),
            json!({"detail-type": [{"prefix": "EC2 Instance"}]}),
            json!({"source": ["aws.s3"]}),
            Value::Null,
        ];
        assert_eq!(patterns.each_ref().map(selected), [4, 1, 2, 0, 0]);
    }

    #[test]
    fn a_queue_must_let_that_very_rule_send() {
        let policy = |service: &str, source: &str| {
            let condition = json!({"ArnEquals": {"aws:SourceArn": source}});
            let own = json!({"Effect": "Allow", "Principal": {"Service": [service]}, "Action": "sqs:*", "Condition": condition});
            json!({"Statement": [own]})
        };
        let policies = [
            policy("events.amazonaws.com", "arn:rule/own"),
            policy("events.amazonaws.com", "arn:rule/other"),
            policy("sns.amazonaws.com", "arn:rule/own"),
            Value::Null,
        ];
        assert_eq!(policies.map(|policy| lets_in(&policy, &rule(Value::Null))), [true, false, false, false]);
    }
}
