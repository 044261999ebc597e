//! The span and the metrics of one call.

use std::time::Duration;

use tracing::Span;

use crate::ports::buckets::Call;
use crate::ports::cloud::CloudError;
use crate::runtime::Acting;
use crate::telemetry::{meters, trace};

impl Call {
    /// The service, and the action where the bucket is for one alone.
    fn target(self) -> (&'static str, Option<String>) {
        match self {
            Self::Eks => ("EKS", Some("DescribeCluster".to_owned())),
            Self::Ssm => ("SSM", Some("GetParameter".to_owned())),
            Self::Pricing => ("Pricing", Some("GetProducts".to_owned())),
            Self::ZonalShift => ("ARC Zonal Shift", Some("GetManagedResource".to_owned())),
            Self::Iam => ("IAM", None),
            Self::Sqs => ("SQS", None),
            _ => ("EC2", Some(format!("{self:?}"))),
        }
    }

    pub(super) fn span(self, region: &str) -> Span {
        let (service, action) = self.target();
        trace::child!(
            "aws",
            otel.name = action.as_ref().map_or(service.to_owned(), |action| format!("{service}.{action}")),
            otel.kind = "client",
            rpc.system = "aws-api",
            rpc.service = service,
            rpc.method = action.as_deref(),
            cloud.provider = "aws",
            cloud.region = region,
        )
    }

    pub(super) fn record(self, span: &Span, took: Duration, error: Option<&CloudError>) {
        // Karpenter's names, where it has one for the call.
        let method = match (self, self.target()) {
            (Self::CreateFleet, _) => "Create".to_owned(),
            (Self::TerminateInstances, _) => "Delete".to_owned(),
            (Self::DescribeInstances, _) => "List".to_owned(),
            (Self::DescribeInstanceTypes, _) => "GetInstanceTypes".to_owned(),
            (_, (service, action)) => action.unwrap_or_else(|| service.to_owned()),
        };
        let actor = Acting::current().map_or("", |acting| acting.kind);
        let mut labels = vec![("controller", actor.to_owned()), ("method", method), ("provider", "aws".to_owned())];
        metrics::histogram!(meters::AWS_TIME, &labels).record(took);
        let code = match error {
            None => return,
            Some(CloudError::Refused { code, .. }) => code,
            Some(CloudError::Throttled) => "Throttled",
            Some(CloudError::Expired) => "ExpiredCredentials",
            Some(CloudError::Unknown(_)) => "NoAnswer",
        };
        trace::fail(span, code);
        labels.push(("error", code.to_owned()));
        metrics::counter!(meters::AWS_ERRORS, &labels).increment(1);
    }
}
