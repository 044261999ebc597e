//! Receives spans by OTLP, over each protocol.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use prost::Message;
use tonic::transport::server::{Server, TcpIncoming};

#[derive(Clone, Debug)]
pub struct Span {
    pub name: String,
    pub trace: String,
    pub id: Vec<u8>,
    pub parent: Vec<u8>,
    pub links: Vec<Vec<u8>>,
    pub seconds: f64,
    /// With those of its resource.
    pub attributes: BTreeMap<String, String>,
}

impl Span {
    pub fn get(&self, key: &str) -> &str {
        self.attributes.get(key).map_or("", String::as_str)
    }
}

#[derive(Clone, Default)]
struct Store(Arc<Mutex<Vec<Span>>>);

fn pair(KeyValue { key, value, .. }: &KeyValue) -> (String, String) {
    let text = match value.clone().unwrap().value.unwrap() {
        Value::StringValue(text) => text,
        Value::IntValue(number) => number.to_string(),
        Value::DoubleValue(number) => number.to_string(),
        other => format!("{other:?}"),
    };
    (key.clone(), text)
}

impl Store {
    fn take(&self, request: ExportTraceServiceRequest) {
        for batch in request.resource_spans {
            let resource = batch.resource.unwrap().attributes;
            self.0.lock().unwrap().extend(batch.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| {
                Span {
                    trace: span.trace_id.iter().map(|byte| format!("{byte:02x}")).collect(),
                    links: span.links.into_iter().map(|link| link.span_id).collect(),
                    seconds: (span.end_time_unix_nano - span.start_time_unix_nano) as f64 / 1e9,
                    attributes: resource.iter().chain(&span.attributes).map(pair).collect(),
                    name: span.name,
                    id: span.span_id,
                    parent: span.parent_span_id,
                }
            }));
        }
    }
}

#[async_trait::async_trait]
impl TraceService for Store {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<ExportTraceServiceResponse>, tonic::Status> {
        self.take(request.into_inner());
        Ok(ExportTraceServiceResponse::default().into())
    }
}

pub struct Collector {
    pub url: String,
    store: Store,
    _runtime: tokio::runtime::Runtime,
}

impl Collector {
    /// It understands only this protocol.
    pub fn start(protocol: &'static str) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (listener, store) =
            (runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap(), Store::default());
        let (url, own) = (format!("http://{}", listener.local_addr().unwrap()), store.clone());
        runtime.spawn(async move {
            if protocol == "grpc" {
                return Server::builder()
                    .serve_with_incoming(TraceServiceServer::new(own), TcpIncoming::from(listener))
                    .await
                    .unwrap();
            }
            let take = async move |body: Bytes| match protocol {
                "http/json" => own.take(serde_json::from_slice(&body).unwrap()),
                _ => own.take(ExportTraceServiceRequest::decode(body).unwrap()),
            };
            axum::serve(listener, axum::Router::new().route("/v1/traces", axum::routing::post(take))).await.unwrap();
        });
        Self { url, store, _runtime: runtime }
    }

    pub fn spans(&self) -> Vec<Span> {
        self.store.0.lock().unwrap().clone()
    }

    /// The spans at the end of this path of names from a root.
    pub fn at(&self, path: &str) -> Vec<Span> {
        let all = self.spans();
        let is_at = |span: &&Span| {
            let parent =
                |child: &&Span| all.iter().find(|other| other.id == child.parent && other.trace == child.trace);
            let line = Vec::from_iter(std::iter::successors(Some(*span), parent));
            line.last().unwrap().parent.is_empty()
                && line.iter().rev().map(|span| span.name.as_str()).eq(path.split('/'))
        };
        all.iter().filter(is_at).cloned().collect()
    }
}
