//! Sorts the SDK's errors by whether the call can have had an effect.

use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use fleetwright_actors::ports::cloud::CloudError;

pub fn failure<E>(error: SdkError<E>) -> CloudError
where
    E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
{
    let status = error.raw_response().map(|response| response.status().as_u16());
    let message = error.message().unwrap_or_default().to_owned();
    match (error.code(), status) {
        (Some(code), Some(status)) => CloudError::answered(code, &message, status),
        (None, Some(429)) => CloudError::Throttled,
        _ => {
            let was_never_sent = matches!(error, SdkError::ConstructionFailure(_));
            let causes = format!("{:#}", anyhow::Error::new(error));
            if was_never_sent { CloudError::refused("InvalidRequest", causes) } else { CloudError::Unknown(causes) }
        }
    }
}

/// For an answer without a part that AWS always sends.
pub fn lacking(part: &str) -> CloudError {
    CloudError::Unknown(format!("its answer lacks {part}"))
}

/// EC2 answers a dry run that passes with an error.
pub fn dry_run<T>(answer: Result<T, CloudError>) -> Result<(), CloudError> {
    answer.map(drop).or_else(|error| if error.code() == Some("DryRunOperation") { Ok(()) } else { Err(error) })
}
