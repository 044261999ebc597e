//! The adapter against moto, an AWS mock that owes nothing to the simulated one. `MOTO_SERVER` names its program.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_ec2::config::{Credentials, SharedCredentialsProvider};
use fleetwright_actors::ports::Cloud;
use fleetwright_actors::ports::cloud::{Filter, FleetOverride, FleetRequest, InstanceState};
use fleetwright_actors::ports::template::{Addressing, Interface, LaunchTemplate, ReservationUse};
use fleetwright_engine::api::Tags;
use fleetwright_engine::catalog::{CapacityType, Catalog};

use super::Sdk;

struct Moto(Child);

impl Drop for Moto {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

async fn start() -> (Moto, Sdk) {
    let program = std::env::var_os("MOTO_SERVER").expect("this test needs MOTO_SERVER to be set");
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new(program);
    command.args(["-H", "127.0.0.1", "-p", &address.port().to_string()]).stdout(Stdio::null()).stderr(Stdio::null());
    command.envs([
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    let mut moto = Moto(command.env("AWS_ENDPOINT_URL", format!("http://{address}")).spawn().unwrap());
    while TcpStream::connect(address).is_err() {
        assert!(moto.0.try_wait().unwrap().is_none(), "moto has ended");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    let config = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new("us-east-1"))
        .endpoint_url(format!("http://{address}"))
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "test")));
    (moto, Sdk::with(&config.build()).unwrap())
}

#[tokio::test]
#[ignore = "needs MOTO_SERVER: the program moto_server"]
async fn the_adapter_works_against_moto() {
    let (_moto, sdk) = start().await;
    reads_the_market(&sdk).await;
    keeps_profiles(&sdk).await;
    launches_and_terminates(&sdk).await;
    reads_parameters_and_the_queue(&sdk).await;
}

async fn reads_the_market(sdk: &Sdk) {
    let (types, built_in) =
        (sdk.describe_instance_types(None).await.unwrap().items, Catalog::built_in().market("us-east-1").unwrap());
    for name in ["m5.large", "m6gd.xlarge", "p4d.24xlarge", "inf2.xlarge", "d2.xlarge", "t2.micro"] {
        assert_eq!(types.iter().find(|kind| kind.name == name), built_in.instance_type(name));
    }
    let offerings = sdk.describe_instance_type_offerings(None).await.unwrap().items;
    assert!(offerings.iter().any(|own| own.instance_type == "m5.large" && own.zone == "us-east-1a"));
}

async fn keeps_profiles(sdk: &Sdk) {
    sdk.iam.create_role().role_name("node").assume_role_policy_document("{}").send().await.unwrap();
    assert_eq!(sdk.get_instance_profile("own").await.unwrap_err().code(), Some("NoSuchEntity"));
    for (name, path) in [("own", "/karpenter/a/"), ("other", "/")] {
        sdk.create_instance_profile(name, path, &[("a".to_owned(), "b".to_owned())].into()).await.unwrap();
    }
    sdk.add_role_to_instance_profile("own", "node").await.unwrap();
    assert_eq!(sdk.get_instance_profile("own").await.unwrap().as_deref(), Some("node"));
    assert_eq!(sdk.list_instance_profiles("/karpenter/", None).await.unwrap().items, ["own"]);
    assert_eq!(sdk.delete_instance_profile("own").await.unwrap_err().code(), Some("DeleteConflict"));
    sdk.remove_role_from_instance_profile("own", "node").await.unwrap();
    sdk.delete_instance_profile("own").await.unwrap();
}

async fn launches_and_terminates(sdk: &Sdk) {
    let subnet =
        sdk.describe_subnets(&[Filter::new("availability-zone", ["us-east-1a"])], None).await.unwrap().items.remove(0);
    assert!(subnet.free_addresses > 0 && subnet.zone_id.is_some());
    let group =
        sdk.describe_security_groups(&[Filter::new("group-name", ["default"])], None).await.unwrap().items.remove(0);
    let image = sdk
        .describe_images(&[Filter::new("state", ["available"])], &["amazon".to_owned()], None)
        .await
        .unwrap()
        .items
        .remove(0);
    let tags = Tags::from([("karpenter.sh/nodepool".to_owned(), "a <b> & c".to_owned())]);
    let template = LaunchTemplate {
        image_id: image.id.clone(),
        instance_profile: "other".to_owned(),
        security_group_ids: vec![group.id],
        user_data: "#!/bin/bash".to_owned(),
        block_devices: Vec::new(),
        metadata_options: Default::default(),
        detailed_monitoring: false,
        interfaces: vec![Interface { card: None, device: 0, kind: None }],
        addressing: Addressing { is_public: None, is_ipv6: false, prefixes: None, connection_tracking: None },
        placement_group: None,
        partition: None,
        is_dedicated: false,
        is_spot: false,
        reservation: ReservationUse::None,
        has_enclaves: false,
        nested_virtualization: None,
        tags: tags.clone(),
    };
    let (name, by_tag) = ("karpenter.k8s.aws/1", [Filter::tag("karpenter.sh/nodepool", "a <b> & c")]);
    sdk.create_launch_template(name, &template).await.unwrap();
    assert_eq!(
        sdk.create_launch_template(name, &template).await.unwrap_err().code(),
        Some("InvalidLaunchTemplateName.AlreadyExistsException")
    );
    assert_eq!(sdk.describe_launch_templates(&by_tag, None).await.unwrap().items, [name]);

    let place = FleetOverride {
        template: name.to_owned(),
        instance_type: "m5.large".to_owned(),
        zone: subnet.zone,
        subnet_id: subnet.id,
        priority: None,
    };
    let request = FleetRequest {
        client_token: "a".to_owned(),
        count: 2,
        overrides: vec![place],
        tags,
        ..FleetRequest::of(CapacityType::OnDemand)
    };
    sdk.dry_run_instance(&request).await.unwrap();
    let mut ids = Vec::from_iter(sdk.create_fleet(&request).await.unwrap().instances.into_iter().map(|(id, _)| id));
    sdk.create_tags(&ids[0], &[("Name".to_owned(), "first".to_owned())].into()).await.unwrap();
    let mut found = sdk.describe_instances(&by_tag, None).await.unwrap().items;
    assert!(found.iter().any(|own| own.id == ids[0] && own.tags["Name"] == "first" && own.image_id == image.id));
    found.sort_by(|a, b| a.id.cmp(&b.id));
    ids.sort();
    assert_eq!((Vec::from_iter(found.into_iter().map(|own| own.id)), ids.len()), (ids.clone(), 2));
    assert_eq!(sdk.describe_instance(&ids[1]).await.unwrap().id, ids[1]);
    let unknown = sdk.describe_instance("i-0123456789abcdef0").await.unwrap_err();
    assert_eq!(unknown.code(), Some("InvalidInstanceID.NotFound"));
    let health = sdk.describe_instance_status(&[], None).await.unwrap().items;
    assert!(health.len() == 2 && health.iter().all(|own| own.impaired_since.is_none() && own.events.is_empty()));

    assert_eq!(
        sdk.terminate_instances(&["i-0123456789abcdef0".to_owned()]).await.unwrap_err().code(),
        Some("InvalidInstanceID.NotFound")
    );
    sdk.terminate_instances(&ids).await.unwrap();
    let ended = sdk.describe_instances(&[Filter::new("instance-id", &ids)], None).await.unwrap().items;
    assert_eq!(Vec::from_iter(ended.iter().map(|own| own.state)), [InstanceState::Terminated; 2]);
    sdk.delete_launch_template(name).await.unwrap();
    assert!(sdk.describe_launch_templates(&by_tag, None).await.unwrap().items.is_empty());
}

async fn reads_parameters_and_the_queue(sdk: &Sdk) {
    sdk.ssm.put_parameter().name("/own/image").value("ami-1").r#type("String".into()).send().await.unwrap();
    assert_eq!(sdk.get_parameter("/own/image").await.unwrap().value, "ami-1");
    assert_eq!(sdk.get_parameter("/own/other").await.unwrap_err().code(), Some("ParameterNotFound"));
    assert_eq!(sdk.describe_cluster("absent").await.unwrap_err().code(), Some("ResourceNotFoundException"));

    sdk.sqs.create_queue().queue_name("notices").send().await.unwrap();
    let url = sdk.get_queue_url("notices").await.unwrap();
    sdk.sqs.send_message().queue_url(&url).message_body("{}").send().await.unwrap();
    let message = sdk.receive_messages(&url, 5).await.unwrap().remove(0);
    assert_eq!(message.body, "{}");
    sdk.delete_message(&url, &message.receipt).await.unwrap();
}
