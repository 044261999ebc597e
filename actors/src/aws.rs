//! Deadlines, retries and paging over the [`Cloud`] port.

use std::sync::Arc;
use std::time::Duration;

use crate::ports::Cloud;
use crate::ports::cloud::{CloudError, CloudResult, Page, Token};
use crate::runtime::Backoff;

const ATTEMPTS: u32 = 4;

#[derive(Clone)]
pub struct Aws {
    cloud: Arc<dyn Cloud>,
    timeout: Duration,
}

impl Aws {
    pub fn new(cloud: Arc<dyn Cloud>, timeout: Duration) -> Self {
        Self { cloud, timeout }
    }

    pub fn region(&self) -> &str {
        self.cloud.region()
    }

    /// Makes a call once, and allows it `extra` time beyond the usual.
    pub async fn once<'a, T, F>(&'a self, extra: Duration, call: impl FnOnce(&'a dyn Cloud) -> F) -> CloudResult<T>
    where
        F: Future<Output = CloudResult<T>>,
    {
        let answer = tokio::time::timeout(self.timeout + extra, call(&*self.cloud)).await;
        answer.unwrap_or_else(|_| Err(CloudError::Unknown("the call timed out".to_owned())))
    }

    /// Makes a call that is safe to repeat, and repeats it a few times unless AWS refuses it.
    pub async fn call<'a, T, F>(&'a self, call: impl Fn(&'a dyn Cloud) -> F) -> CloudResult<T>
    where
        F: Future<Output = CloudResult<T>>,
    {
        let mut backoff = Backoff::for_calls();
        for _ in 1..ATTEMPTS {
            match self.once(Duration::ZERO, &call).await {
                Err(CloudError::Throttled | CloudError::Unknown(_)) => tokio::time::sleep(backoff.next_delay()).await,
                answer => return answer,
            }
        }
        self.once(Duration::ZERO, call).await
    }

    /// Every page of a list, or an error: part of a list would read as things having gone.
    pub async fn list<'a, T, F>(&'a self, call: impl Fn(&'a dyn Cloud, Token) -> F) -> CloudResult<Vec<T>>
    where
        F: Future<Output = CloudResult<Page<T>>>,
    {
        let (mut all, mut token) = (Vec::new(), None);
        loop {
            let page = self.call(|cloud| call(cloud, token.clone())).await?;
            all.extend(page.items);
            // Some calls end with an empty token rather than none.
            match page.next.filter(|next| !next.is_empty()) {
                None => return Ok(all),
                same if same == token => return Err(CloudError::Unknown("a list repeated its page token".to_owned())),
                next => token = next,
            }
        }
    }
}

/// Takes the refusal with this code as success: what the call was for is already so.
pub fn unless(code: &str, result: CloudResult<()>) -> CloudResult<()> {
    result.or_else(|error| if error.code() == Some(code) { Ok(()) } else { Err(error) })
}
