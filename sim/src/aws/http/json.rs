//! The services that speak JSON: SSM, the price list, SQS, EventBridge, quotas, EKS and zonal shifts.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use fleetwright_actors::ports::Cloud;
use fleetwright_actors::ports::cloud::{CloudError, CloudResult, Parameter, Product};
use serde_json::{Value, json};

use super::{describe, setup, unknown_action};
use crate::aws::SimulatedAws;

pub fn respond(answer: CloudResult<Value>) -> Response {
    let content_type = ("content-type", "application/x-amz-json-1.1".to_owned());
    match answer {
        Ok(content) => ([content_type], content.to_string()).into_response(),
        Err(error) => {
            let (status, code, message) = describe(error, (StatusCode::BAD_REQUEST, "ThrottlingException"));
            let body = json!({"__type": code, "message": message}).to_string();
            (status, [content_type, ("x-amzn-errortype", code)], body).into_response()
        }
    }
}

pub async fn call(aws: &SimulatedAws, target: &str, host: &str, body: &[u8]) -> CloudResult<Value> {
    let request: Value =
        serde_json::from_slice(body).map_err(|error| CloudError::refused("SerializationException", error))?;
    let text = |field: &str| request[field].as_str().unwrap_or_default();
    Ok(match target {
        "AmazonSSM.GetParameter" => {
            let Parameter { value, changed_at } = aws.get_parameter(text("Name")).await?;
            let changed_at = changed_at.map(|time| time.as_second());
            json!({"Parameter": {"Name": text("Name"), "Type": "String", "Value": value, "LastModifiedDate": changed_at}})
        }
        "AWSPriceListService.GetProducts" => {
            let mut filters = request["Filters"].as_array().into_iter().flatten();
            let is_metal = filters
                .any(|filter| filter["Field"] == "productFamily" && filter["Value"] == "Compute Instance (bare metal)");
            let product = if is_metal { Product::BareMetal } else { Product::Shared };
            let page = aws.get_products(product, request["NextToken"].as_str().map(str::to_owned)).await?;
            let entries = page.items.iter().map(|(kind, price)| {
                let hourly = json!({"unit": "Hrs", "pricePerUnit": {"USD": format!("{:.10}", price.dollars())}});
                let terms = json!({"OnDemand": {kind: {"priceDimensions": {kind: hourly}}}});
                json!({"product": {"attributes": {"instanceType": kind}}, "terms": terms}).to_string()
            });
            json!({"FormatVersion": "aws_v1", "PriceList": entries.collect::<Vec<_>>(), "NextToken": page.next})
        }
        "AmazonSQS.GetQueueUrl" => {
            json!({"QueueUrl": format!("http://{host}{}", aws.get_queue_url(text("QueueName")).await?)})
        }
        "AmazonSQS.ReceiveMessage" => {
            let wait = request["WaitTimeSeconds"].as_u64().and_then(|wait| wait.try_into().ok()).unwrap_or(0);
            let messages = aws.receive_messages(text("QueueUrl"), wait).await?.into_iter();
            let messages = messages.map(
                |message| json!({"MessageId": message.receipt, "ReceiptHandle": message.receipt, "Body": message.body}),
            );
            json!({"Messages": messages.collect::<Vec<_>>()})
        }
        "AmazonSQS.DeleteMessage" => {
            aws.delete_message(text("QueueUrl"), text("ReceiptHandle")).await.map(|()| json!({}))?
        }
        "AmazonSQS.GetQueueAttributes" => setup::queue_attributes(aws).await?,
        "AWSEvents.ListRuleNamesByTarget" => setup::rule_names(aws, text("TargetArn")).await?,
        "AWSEvents.DescribeRule" => setup::rule(aws, text("Name")).await?,
        "ServiceQuotasV20190624.GetServiceQuota" => setup::quota(aws, text("QuotaCode")).await?,
        _ => return Err(unknown_action(target)),
    })
}

pub async fn describe_cluster(aws: &SimulatedAws, name: &str) -> CloudResult<Value> {
    let cluster = aws.describe_cluster(name).await?;
    Ok(json!({"cluster": {
        "name": name,
        "arn": cluster.arn,
        "status": "ACTIVE",
        "accessConfig": {"authenticationMode": "API"},
        "version": cluster.version,
        "endpoint": cluster.endpoint,
        "certificateAuthority": {"data": cluster.certificate_authority},
        "kubernetesNetworkConfig": {"ipFamily": "ipv4", "serviceIpv4Cidr": cluster.service_cidr},
    }}))
}

pub async fn zonal_shifts(aws: &SimulatedAws, arn: &str) -> CloudResult<Value> {
    let shifts = aws.get_zonal_shifts(arn).await?.into_iter().map(|shift| {
        json!({
            "zonalShiftId": shift.zone_id, "resourceIdentifier": arn, "awayFrom": shift.zone_id, "appliedStatus": "APPLIED",
            "startTime": 0, "expiryTime": shift.expires.as_second(), "comment": "A fault",
        })
    });
    Ok(json!({"arn": arn, "appliedWeights": {}, "zonalShifts": shifts.collect::<Vec<_>>()}))
}
