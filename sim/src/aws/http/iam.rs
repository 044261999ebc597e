//! IAM's query protocol.

use axum::http::StatusCode;
use axum::response::Response;
use fleetwright_actors::ports::Cloud;
use fleetwright_actors::ports::cloud::CloudResult;
use serde_json::{Value, json};

use super::form::Form;
use super::{describe, setup, unknown_action, xml};
use crate::aws::{SimulatedAws, account, profiles};

pub const CREATED: &str = "2026-01-01T00:00:00Z";

pub fn respond(action: &str, answer: CloudResult<Value>) -> Response {
    match answer {
        Ok(content) => {
            let result = json!({format!("{action}Result"): content});
            xml::respond(StatusCode::OK, &format!("{action}Response"), &result, "member")
        }
        Err(error) => {
            let (status, code, message) = describe(error, (StatusCode::BAD_REQUEST, "Throttling"));
            let error = json!({"Error": {"Type": "Sender", "Code": code, "Message": message}});
            xml::respond(status, "ErrorResponse", &error, "member")
        }
    }
}

pub async fn call(aws: &SimulatedAws, action: &str, form: &Form<'_>) -> CloudResult<Value> {
    let (name, role) = (form.text("InstanceProfileName"), form.text("RoleName"));
    let one = || json!({"InstanceProfile": profile(aws, &name)});
    match action {
        "GetInstanceProfile" => aws.get_instance_profile(&name).await.map(|_| one()),
        "CreateInstanceProfile" => {
            let path = form.get("Path").unwrap_or("/".to_owned());
            aws.create_instance_profile(&name, &path, &form.tag_list("Tags.member")).await.map(|()| one())
        }
        "ListInstanceProfiles" => {
            let page = aws.list_instance_profiles(&form.text("PathPrefix"), form.get("Marker")).await?;
            let profiles: Vec<_> = page.items.iter().map(|name| profile(aws, name)).collect();
            Ok(json!({"InstanceProfiles": profiles, "IsTruncated": page.next.is_some(), "Marker": page.next}))
        }
        "AddRoleToInstanceProfile" => aws.add_role_to_instance_profile(&name, &role).await.map(|()| json!({})),
        "RemoveRoleFromInstanceProfile" => {
            aws.remove_role_from_instance_profile(&name, &role).await.map(|()| json!({}))
        }
        "DeleteInstanceProfile" => aws.delete_instance_profile(&name).await.map(|()| json!({})),
        "GetRole" => setup::role(aws, &role).await,
        "SimulatePrincipalPolicy" => setup::simulate_policy(aws, form).await,
        _ => Err(unknown_action(action)),
    }
}

fn profile(aws: &SimulatedAws, name: &str) -> Option<Value> {
    let state = aws.state();
    let profile = state.profiles.get(name)?;
    let role = |role: &String| json!({"RoleName": role, "RoleId": role, "Path": "/", "Arn": account::role_arn(role), "CreateDate": CREATED});
    Some(json!({
        "InstanceProfileName": name,
        "InstanceProfileId": name,
        "Path": profile.path,
        "Arn": profiles::arn(&profile.path, name),
        "CreateDate": CREATED,
        "Roles": profile.role.iter().map(role).collect::<Vec<_>>(),
    }))
}
