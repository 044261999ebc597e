//! Questions about single instances, and terminations. The instances' actor gathers them into few calls.

use std::time::Duration;

use crate::clients::aws::Aws;
use crate::clients::cluster_info::ClusterInfo;
use crate::ports::buckets::Call;
use crate::ports::cloud::{CloudError, CloudResult, Instance};
use crate::runtime::{Mailbox, Reply};
use crate::settings::LiveSettings;

/// The code of this client's own refusal to end an instance.
pub const WRONG_CLUSTER: &str = "WrongCluster";
const INSTANCE_NOT_FOUND: &str = "InvalidInstanceID.NotFound";
const MALFORMED: &str = "InvalidInstanceID.Malformed";

pub enum InstancesMessage {
    Describe(String, Reply<CloudResult<Option<Instance>>>),
    Terminate(String, Reply<CloudResult<()>>),
}

#[derive(Clone)]
pub struct InstancesClient {
    pub mailbox: Mailbox<InstancesMessage>,
    pub aws: Aws,
    pub cluster_info: ClusterInfo,
    pub settings: LiveSettings,
}

impl InstancesClient {
    /// `None` if EC2 says that it knows no such instance, which may only mean that it is new.
    pub async fn describe(&self, id: &str) -> CloudResult<Option<Instance>> {
        if let listed @ Some(_) = self.ask(|reply| InstancesMessage::Describe(id.to_owned(), reply)).await? {
            return Ok(listed);
        }
        // A list that leaves it out is not enough to end a node on.
        match self.aws.call(Call::DescribeInstances, |cloud| cloud.describe_instance(id)).await {
            Err(error) if [Some(INSTANCE_NOT_FOUND), Some(MALFORMED)].contains(&error.code()) => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn terminate(&self, id: &str) -> CloudResult<()> {
        if self.cluster_info.is_misdirected() {
            return Err(CloudError::refused(WRONG_CLUSTER, "the API server is not that of this EKS cluster"));
        }
        self.ask(|reply| InstancesMessage::Terminate(id.to_owned(), reply)).await
    }

    async fn ask<T>(&self, message: impl FnOnce(Reply<CloudResult<T>>) -> InstancesMessage) -> CloudResult<T> {
        let deadline = 2 * self.settings.get().calls.aws_timeout + Duration::from_secs(5);
        self.mailbox.ask(deadline, message).await.map_err(|error| CloudError::Unknown(error.to_string()))?
    }
}
