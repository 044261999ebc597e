AWSTemplateFormatVersion: "2010-09-09"
Description: What Fleetwright needs in AWS for one EKS cluster - its role, a role for nodes, and a queue of EC2's notices.

Metadata:
  # The linter splits the empty default of NodeRoleArns, which the conditions rule out.
  cfn-lint: {config: {ignore_checks: [W1033]}}

Parameters:
  ClusterName:
    Type: String
    AllowedPattern: "[0-9A-Za-z][A-Za-z0-9_-]{0,99}"
  Shadow:
    Description: With true, only the controller's role is made, and it can only read.
    Type: String
    AllowedValues: ["true", "false"]
    Default: "false"
  Namespace:
    Description: Of the Helm release.
    Type: String
    AllowedPattern: "[a-z0-9-]{1,63}"
    Default: kube-system
  ServiceAccount:
    Description: Of the Helm release.
    Type: String
    AllowedPattern: "[a-z0-9.-]{1,253}"
    Default: fleetwright
  OidcProvider:
    Description: For IRSA, the cluster's OIDC issuer without https://. Empty for Pod Identity.
    Type: String
    AllowedPattern: "([a-z0-9.-]+(/[A-Za-z0-9._-]+)*)?"
    Default: ""
  NodeRoleArns:
    Description: The roles that nodes have already, separated by commas. Empty makes one, and lets it join the cluster.
    Type: String
    AllowedPattern: "(arn:[a-z-]+:iam::[0-9]{12}:role/[^, ]+(,arn:[a-z-]+:iam::[0-9]{12}:role/[^, ]+)*)?"
    Default: ""

Conditions:
  Acts: !Equals [!Ref Shadow, "false"]
  UsesPodIdentity: !Equals [!Ref OidcProvider, ""]
  MakesNodeRole: !And [!Condition Acts, !Equals [!Ref NodeRoleArns, ""]]

# A document is JSON text wherever a parameter is part of a key, since CloudFormation substitutes only in values.
Resources:
  ControllerRole:
    Type: AWS::IAM::Role
    Properties:
      Description: !Sub Fleetwright in the cluster ${ClusterName}
      AssumeRolePolicyDocument: !If
        - UsesPodIdentity
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Principal: {Service: pods.eks.amazonaws.com}
              Action: [sts:AssumeRole, sts:TagSession]
              Condition:
                StringEquals:
                  aws:RequestTag/eks-cluster-arn: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
                  aws:RequestTag/kubernetes-namespace: !Ref Namespace
                  aws:RequestTag/kubernetes-service-account: !Ref ServiceAccount
        - !Sub |
          {"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow",
            "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${OidcProvider}"},
            "Action": "sts:AssumeRoleWithWebIdentity",
            "Condition": {"StringEquals": {
              "${OidcProvider}:aud": "sts.amazonaws.com",
              "${OidcProvider}:sub": "system:serviceaccount:${Namespace}:${ServiceAccount}"}}
          }]}

  PodIdentity:
    Type: AWS::EKS::PodIdentityAssociation
    Condition: UsesPodIdentity
    Properties:
      ClusterName: !Ref ClusterName
      Namespace: !Ref Namespace
      ServiceAccount: !Ref ServiceAccount
      RoleArn: !GetAtt ControllerRole.Arn

  # All that shadow mode needs.
  ReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref ControllerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: SeeEc2
            Effect: Allow
            Action:
              - ec2:DescribeCapacityReservations
              - ec2:DescribeImages
              - ec2:DescribeInstances
              - ec2:DescribeInstanceStatus
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeInstanceTypes
              - ec2:DescribeLaunchTemplates
              - ec2:DescribePlacementGroups
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSpotPriceHistory
              - ec2:DescribeSubnets
            Resource: "*"
            Condition:
              StringEquals: {aws:RequestedRegion: !Ref "AWS::Region"}
          - Sid: SeePrices
            Effect: Allow
            Action: pricing:GetProducts
            Resource: "*"
          - Sid: ResolveImageAliases
            Effect: Allow
            Action: ssm:GetParameter
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
          - Sid: SeeCluster
            Effect: Allow
            Action: eks:DescribeCluster
            Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
          - Sid: SeeZonalShifts
            Effect: Allow
            Action: arc-zonal-shift:GetManagedResource
            Resource: "*"
            Condition:
              StringEquals:
                arc-zonal-shift:ResourceIdentifier: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
          - Sid: SeeProfiles
            Effect: Allow
            Action: [iam:GetInstanceProfile, iam:ListInstanceProfiles]
            Resource: "*"

  # Only `doctor` and `catalog export` make these calls. They all read, and the controller works without them.
  DoctorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref ControllerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: SeeTheSetup
            Effect: Allow
            Action:
              - ec2:DescribeAvailabilityZones
              - events:DescribeRule
              - events:ListRuleNamesByTarget
              - iam:GetRole
              - servicequotas:GetServiceQuota
            Resource: "*"
          - Sid: SeeWhoMayJoin
            Effect: Allow
            Action: eks:DescribeAccessEntry
            Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:access-entry/${ClusterName}/*
          - Sid: TryOwnPermissions
            Effect: Allow
            Action: iam:SimulatePrincipalPolicy
            Resource: !GetAtt ControllerRole.Arn

  # What it makes must carry the cluster's tags, and it can change only what carries them.
  InstancePolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: Acts
    Properties:
      Roles: [!Ref ControllerRole]
      PolicyDocument: !Sub
        - |
          {"Version": "2012-10-17", "Statement": [
            {
              "Sid": "LaunchWithWhatClassesSelect",
              "Effect": "Allow",
              "Action": ["ec2:CreateFleet", "ec2:RunInstances"],
              "Resource": [
                "${Ec2}:*:capacity-reservation/*", "${Ec2}::image/*", "${Ec2}:*:placement-group/*",
                "${Ec2}:*:security-group/*", "${Ec2}::snapshot/*", "${Ec2}:*:subnet/*"]
            },
            {
              "Sid": "MakeTagged",
              "Effect": "Allow",
              "Action": ["ec2:CreateFleet", "ec2:CreateLaunchTemplate", "ec2:RunInstances"],
              "Resource": [
                "${Ec2}:*:fleet/*", "${Ec2}:*:instance/*", "${Ec2}:*:launch-template/*",
                "${Ec2}:*:network-interface/*", "${Ec2}:*:spot-instances-request/*", "${Ec2}:*:volume/*"],
              "Condition": {
                "StringEquals": {"aws:RequestTag/${Owner}": "owned", "aws:RequestTag/eks:eks-cluster-name": "${ClusterName}"},
                "StringLike": {"aws:RequestTag/karpenter.sh/nodepool": "*"}}
            },
            {
              "Sid": "TagWhileMaking",
              "Effect": "Allow",
              "Action": "ec2:CreateTags",
              "Resource": [
                "${Ec2}:*:fleet/*", "${Ec2}:*:instance/*", "${Ec2}:*:launch-template/*",
                "${Ec2}:*:network-interface/*", "${Ec2}:*:spot-instances-request/*", "${Ec2}:*:volume/*"],
              "Condition": {
                "StringEquals": {
                  "ec2:CreateAction": ["CreateFleet", "CreateLaunchTemplate", "RunInstances"],
                  "aws:RequestTag/${Owner}": "owned", "aws:RequestTag/eks:eks-cluster-name": "${ClusterName}"},
                "StringLike": {"aws:RequestTag/karpenter.sh/nodepool": "*"}}
            },
            {
              "Sid": "UseAndDeleteOwnTemplates",
              "Effect": "Allow",
              "Action": ["ec2:CreateFleet", "ec2:DeleteLaunchTemplate", "ec2:RunInstances"],
              "Resource": "${Ec2}:*:launch-template/*",
              "Condition": {
                "StringEquals": {"aws:ResourceTag/${Owner}": "owned"},
                "StringLike": {"aws:ResourceTag/karpenter.sh/nodepool": "*"}}
            },
            {
              "Sid": "NameOwnInstances",
              "Effect": "Allow",
              "Action": "ec2:CreateTags",
              "Resource": "${Ec2}:*:instance/*",
              "Condition": {
                "StringEquals": {"aws:ResourceTag/${Owner}": "owned"},
                "StringLike": {"aws:ResourceTag/karpenter.sh/nodepool": "*"},
                "ForAllValues:StringEquals": {"aws:TagKeys": ["Name", "eks:eks-cluster-name", "karpenter.sh/nodeclaim"]},
                "StringEqualsIfExists": {"aws:RequestTag/eks:eks-cluster-name": "${ClusterName}"}}
            },
            {
              "Sid": "TerminateOwnInstances",
              "Effect": "Allow",
              "Action": "ec2:TerminateInstances",
              "Resource": "${Ec2}:*:instance/*",
              "Condition": {
                "StringEquals": {"aws:ResourceTag/${Owner}": "owned"},
                "StringLike": {"aws:ResourceTag/karpenter.sh/nodepool": "*"}}
            }
          ]}
        - Ec2: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}
          Owner: !Sub kubernetes.io/cluster/${ClusterName}

  # For node classes that name a role, and not an instance profile.
  ProfilePolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: Acts
    Properties:
      Roles: [!Ref ControllerRole]
      PolicyDocument: !Sub
        - |
          {"Version": "2012-10-17", "Statement": [
            {
              "Sid": "MakeTagged",
              "Effect": "Allow",
              "Action": "iam:CreateInstanceProfile",
              "Resource": "${Profiles}",
              "Condition": {
                "StringEquals": {
                  "aws:RequestTag/${Owner}": "owned", "aws:RequestTag/${Region}": "${AWS::Region}",
                  "aws:RequestTag/eks:eks-cluster-name": "${ClusterName}"},
                "StringLike": {"aws:RequestTag/${Class}": "*"}}
            },
            {
              "Sid": "TagAsOwn",
              "Effect": "Allow",
              "Action": "iam:TagInstanceProfile",
              "Resource": "${Profiles}",
              "Condition": {
                "StringEquals": {
                  "aws:RequestTag/${Owner}": "owned", "aws:RequestTag/${Region}": "${AWS::Region}",
                  "aws:RequestTag/eks:eks-cluster-name": "${ClusterName}",
                  "aws:ResourceTag/${Owner}": "owned", "aws:ResourceTag/${Region}": "${AWS::Region}"},
                "StringLike": {"aws:RequestTag/${Class}": "*", "aws:ResourceTag/${Class}": "*"}}
            },
            {
              "Sid": "ChangeOwn",
              "Effect": "Allow",
              "Action": ["iam:AddRoleToInstanceProfile", "iam:DeleteInstanceProfile", "iam:RemoveRoleFromInstanceProfile"],
              "Resource": "${Profiles}",
              "Condition": {
                "StringEquals": {"aws:ResourceTag/${Owner}": "owned", "aws:ResourceTag/${Region}": "${AWS::Region}"},
                "StringLike": {"aws:ResourceTag/${Class}": "*"}}
            }
          ]}
        - Profiles: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/*
          Owner: !Sub kubernetes.io/cluster/${ClusterName}
          Region: topology.kubernetes.io/region
          Class: karpenter.k8s.aws/ec2nodeclass

  NodeRoleAndQueuePolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: Acts
    Properties:
      Roles: [!Ref ControllerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: GiveNodesTheirRole
            Effect: Allow
            Action: iam:PassRole
            Resource: !If [MakesNodeRole, !GetAtt NodeRole.Arn, !Split [",", !Ref NodeRoleArns]]
            Condition:
              StringEquals:
                iam:PassedToService: [ec2.amazonaws.com, ec2.amazonaws.com.cn]
          - Sid: TakeNotices
            Effect: Allow
            Action: [sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:GetQueueUrl, sqs:ReceiveMessage]
            Resource: !GetAtt Queue.Arn

  NodeRole:
    Type: AWS::IAM::Role
    Condition: MakesNodeRole
    Properties:
      Description: !Sub Nodes that Fleetwright launches in the cluster ${ClusterName}
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: !Sub "ec2.${AWS::URLSuffix}"}
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodePolicy
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKS_CNI_Policy

  NodeAccess:
    Type: AWS::EKS::AccessEntry
    Condition: MakesNodeRole
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt NodeRole.Arn
      Type: EC2_LINUX

  Queue:
    Type: AWS::SQS::Queue
    Condition: Acts
    # It holds nothing that is worth keeping.
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      # A spot notice is of use for two minutes.
      MessageRetentionPeriod: 300
      SqsManagedSseEnabled: true

  Notices:
    Type: AWS::Events::Rule
    Condition: Acts
    Properties:
      EventPattern:
        source: [aws.ec2, aws.health]
        detail-type:
          - AWS Health Event
          - EC2 Capacity Reservation Instance Interruption Warning
          - EC2 Instance Rebalance Recommendation
          - EC2 Instance State-change Notification
          - EC2 Spot Instance Interruption Warning
      Targets:
        - {Id: queue, Arn: !GetAtt Queue.Arn}

  QueueAccess:
    Type: AWS::SQS::QueuePolicy
    Condition: Acts
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          # A message can end a node, so no other rule may send one.
          - Sid: FromTheRule
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnEquals: {aws:SourceArn: !GetAtt Notices.Arn}
          # Within the account, a role's own policy would be enough without this.
          - Sid: FromNoOneElse
            Effect: Deny
            Principal: "*"
            Action: sqs:SendMessage
            Resource: !GetAtt Queue.Arn
            Condition:
              ArnNotEquals: {aws:SourceArn: !GetAtt Notices.Arn}
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt Queue.Arn
            Condition:
              Bool: {aws:SecureTransport: "false"}

Outputs:
  ControllerRoleArn:
    Description: With IRSA, for the ServiceAccount's annotation eks.amazonaws.com/role-arn.
    Value: !GetAtt ControllerRole.Arn
  QueueName:
    Description: For the chart's settings.interruptionQueue.
    Condition: Acts
    Value: !GetAtt Queue.QueueName
  NodeRoleName:
    Description: For an EC2NodeClass's spec.role.
    Condition: MakesNodeRole
    Value: !Ref NodeRole
