//! The SQS queue that EventBridge feeds with EC2's notices.

use std::collections::BTreeMap;
use std::time::Duration;

use fleetwright_actors::ports::cloud::QueueMessage;
use fleetwright_engine::duration::after;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{SimulatedAws, account, stack};

const HIDDEN_FOR: Duration = Duration::from_secs(20);
const KEPT_FOR: Duration = Duration::from_secs(300);
const HEALTH_EVENT: &str = "AWS Health Event";
const MOST_AT_ONCE: usize = 10;

struct Message {
    body: String,
    sent_at: Timestamp,
    visible_at: Timestamp,
}

#[derive(Default)]
pub(super) struct Queue {
    messages: BTreeMap<u64, Message>,
    sent: u64,
    /// Until then its rule is disabled, and notices are lost.
    pub unfed_until: Timestamp,
}

impl Queue {
    pub fn spot_notice(&mut self, id: &str, at: Timestamp) {
        self.warn("EC2 Spot Instance Interruption Warning", id, at);
    }

    pub fn reservation_notice(&mut self, id: &str, at: Timestamp) {
        self.warn("EC2 Capacity Reservation Instance Interruption Warning", id, at);
    }

    fn warn(&mut self, kind: &str, id: &str, at: Timestamp) {
        self.send(kind, &json!({"instance-id": id, "instance-action": "terminate"}), at);
    }

    pub fn state_change(&mut self, id: &str, state: &str, at: Timestamp) {
        self.send("EC2 Instance State-change Notification", &json!({"instance-id": id, "state": state}), at);
    }

    pub fn rebalance_advice(&mut self, id: &str, at: Timestamp) {
        self.send("EC2 Instance Rebalance Recommendation", &json!({"instance-id": id}), at);
    }

    pub fn maintenance(&mut self, id: &str, begins: Timestamp, at: Timestamp) {
        let detail = json!({
            "service": "EC2", "eventTypeCategory": "scheduledChange", "affectedEntities": [{"entityValue": id}],
            "startTime": begins.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string(),
        });
        self.send(HEALTH_EVENT, &detail, at);
    }

    /// SQS delivers a message at least once, so every third comes twice.
    fn send(&mut self, kind: &str, detail: &Value, at: Timestamp) {
        let is_wanted =
            |pattern: &Value| pattern["detail-type"].as_array().is_some_and(|all| all.contains(&kind.into()));
        if at < self.unfed_until || !stack::OWN.event_pattern().is_some_and(is_wanted) {
            return;
        }
        let copies = if self.sent.is_multiple_of(4) { 2 } else { 1 };
        for _ in 0..copies {
            self.sent += 1;
            let event = json!({
                "version": "0",
                "id": self.sent.to_string(),
                "source": if kind == HEALTH_EVENT { "aws.health" } else { "aws.ec2" },
                "account": account::ID,
                "region": account::REGION,
                "time": format!("{at:.0}"),
                "resources": [],
                "detail-type": kind,
                "detail": detail,
            });
            self.messages.insert(self.sent, Message { body: event.to_string(), sent_at: at, visible_at: at });
        }
    }

    fn take(&mut self, now: Timestamp) -> Vec<QueueMessage> {
        self.messages.retain(|_, message| now < after(message.sent_at, KEPT_FOR));
        let visible = self.messages.iter_mut().filter(|(_, message)| message.visible_at <= now).take(MOST_AT_ONCE);
        let deliver = |(id, message): (&u64, &mut Message)| {
            message.visible_at = after(now, HIDDEN_FOR);
            QueueMessage { receipt: id.to_string(), body: message.body.clone() }
        };
        visible.map(deliver).collect()
    }

    pub fn delete(&mut self, receipt: &str) {
        if let Ok(id) = receipt.parse() {
            self.messages.remove(&id);
        }
    }
}

impl SimulatedAws {
    pub(super) async fn long_poll(&self, wait: Duration) -> Vec<QueueMessage> {
        let deadline = self.clock.after(wait);
        loop {
            let changed = self.queue_changed.notified();
            let (taken, next) = {
                let queue = &mut self.state().queue;
                (queue.take(self.clock.now()), queue.messages.values().map(|message| message.visible_at).min())
            };
            if !taken.is_empty() || self.clock.now() >= deadline {
                return taken;
            }
            _ = tokio::time::timeout(self.clock.until(next.map_or(deadline, |next| next.min(deadline))), changed).await;
        }
    }
}
