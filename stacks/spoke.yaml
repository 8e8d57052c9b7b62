AWSTemplateFormatVersion: "2010-09-09"
Description: hpc-warden in one account and region - the roles that the hub assumes, and the events that it is sent

# Plain CloudFormation, so that StackSets can deploy it. The hub nests this same file for its own account.

Parameters:
  HubName:
    Type: String
    Default: hpc-warden
    AllowedPattern: "[A-Za-z][A-Za-z0-9-]{0,35}"
    ConstraintDescription: must be a stack name of at most 36 characters, since role and function names start with it
    Description: The name of the hpc-warden stack
  HubAccount:
    Type: String
    AllowedPattern: "[0-9]{12}"
    Description: The account of the hpc-warden stack
  HubRegion:
    Type: String
    AllowedPattern: "[a-z]+(-[a-z]+)+-[0-9]+"
    Description: The region of the hpc-warden stack
  RoleRegion:
    Type: String
    Default: ""
    AllowedPattern: "([a-z]+(-[a-z]+)+-[0-9]+)?"
    Description: IAM is global, so only this region's stack creates the roles. Blank means the hub's region
  EnforceTags:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Write inherited tags
  EnforceMappings:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Repair and create queues
  EnforceVersions:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Roll PCS node groups to approved AMIs, and stop idle out-of-date ParallelCluster fleets
  OperatorRoleArn:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:iam::[0-9]{12}:role/[^*?]+)?"
    Description: A role that may also assume the read role, to run the CLI
  PcsLogGroups:
    Type: String
    Default: "*"
    AllowedPattern: "[-A-Za-z0-9_./#*]+"
    Description: The log groups that PCS delivers to, such as /aws/vendedlogs/pcs/*. Their owners choose the names

Conditions:
  HoldsRoles: !Or
    - !Equals [!Ref RoleRegion, !Ref "AWS::Region"]
    - !And [!Equals [!Ref RoleRegion, ""], !Equals [!Ref HubRegion, !Ref "AWS::Region"]]
  EnforcesTags: !Equals [!Ref EnforceTags, "true"]
  HasTagsRole: !And [!Condition HoldsRoles, !Condition EnforcesTags]
  HasMappingsRole: !And [!Condition HoldsRoles, !Equals [!Ref EnforceMappings, "true"]]
  HasVersionsRole: !And [!Condition HoldsRoles, !Equals [!Ref EnforceVersions, "true"]]
  HasOperator: !Not [!Equals [!Ref OperatorRoleArn, ""]]

Resources:
  # The roles name the hub's functions in a condition. As principals they would have to exist first, and the trust
  # would be lost whenever the hub was created again.
  ReadRole:
    Type: AWS::IAM::Role
    Condition: HoldsRoles
    Properties:
      RoleName: !Sub ${HubName}-read
      Description: Lets hpc-warden read clusters
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${HubAccount}:root"}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {"sts:RoleSessionName": hpc-warden}
              ArnEquals:
                aws:PrincipalArn:
                  - !Sub arn:${AWS::Partition}:iam::${HubAccount}:role/${HubName}-tagger
                  - !Sub arn:${AWS::Partition}:iam::${HubAccount}:role/${HubName}-intake
                  - !Sub arn:${AWS::Partition}:iam::${HubAccount}:role/${HubName}-reconciler
          - !If
            - HasOperator
            - {Effect: Allow, Principal: {AWS: !Ref OperatorRoleArn}, Action: "sts:AssumeRole"}
            - !Ref AWS::NoValue
      Policies:
        - PolicyName: read
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Describe
                Effect: Allow
                Action:
                  - batch:DescribeComputeEnvironments
                  - batch:DescribeJobDefinitions
                  - batch:DescribeJobQueues
                  - batch:DescribeJobs
                  - batch:ListJobs
                  - ce:ListCostAllocationTags
                  - cloudformation:DescribeStackEvents
                  - cloudformation:DescribeStackResources
                  - cloudformation:DescribeStacks
                  - cloudformation:ListStackResources
                  - cloudformation:ListStacks
                  - cloudtrail:LookupEvents
                  - cloudwatch:DescribeAlarms
                  - cloudwatch:GetMetricStatistics
                  - ec2:DescribeAddresses
                  - ec2:DescribeCapacityReservations
                  - ec2:DescribeImages
                  - ec2:DescribeInstances
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeKeyPairs
                  - ec2:DescribeLaunchTemplateVersions
                  - ec2:DescribeNetworkInterfaces
                  - ec2:DescribePlacementGroups
                  - ec2:DescribeSecurityGroups
                  - ec2:DescribeSubnets
                  - ec2:DescribeTags
                  - ec2:DescribeVolumes
                  - ecs:DescribeClusters
                  - ecs:DescribeContainerInstances
                  - ecs:ListContainerInstances
                  - eks:DescribeCluster
                  - eks:DescribeClusterVersions
                  - elasticfilesystem:DescribeFileSystems
                  - elasticloadbalancing:DescribeTags
                  - fsx:DescribeFileCaches
                  - fsx:DescribeFileSystems
                  - fsx:DescribeVolumes
                  - fsx:ListTagsForResource
                  - iam:GetInstanceProfile
                  - logs:DescribeDeliveries
                  - logs:DescribeDeliveryDestinations
                  - logs:DescribeDeliverySources
                  - logs:ListTagsForResource
                  - pcs:GetCluster
                  - pcs:GetComputeNodeGroup
                  - pcs:GetQueue
                  - pcs:ListClusters
                  - pcs:ListComputeNodeGroups
                  - pcs:ListQueues
                  - pcs:ListTagsForResource
                  - sagemaker:DescribeCluster
                  - sagemaker:ListClusterNodes
                  - sagemaker:ListClusters
                  - sagemaker:ListTrainingPlans
                Resource: "*"
              - Sid: HyperPodTags
                Effect: Allow
                Action: sagemaker:ListTags
                Resource:
                  - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:cluster/*
                  - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:training-plan/*
              - Sid: PcsLogs
                Effect: Allow
                Action: logs:FilterLogEvents
                Resource: !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:${PcsLogGroups}:*
              # Their owners name these. None of the calls shows a secret's value or uses a key.
              - Sid: DependenciesStillExist
                Effect: Allow
                Action:
                  - iam:GetRole
                  - kms:DescribeKey
                  - sagemaker:DescribeTrainingPlan
                  - secretsmanager:DescribeSecret
                Resource:
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*
                  - !Sub arn:${AWS::Partition}:kms:*:${AWS::AccountId}:key/*
                  - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:training-plan/*
                  - !Sub arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:*
              - Sid: ParallelClusterConfig
                Effect: Allow
                Action: s3:GetObjectVersion
                Resource: !Sub arn:${AWS::Partition}:s3:::*/configs/cluster-config.yaml
              - Sid: HyperPodPartitions
                Effect: Allow
                Action: s3:GetObject
                Resource: !Sub arn:${AWS::Partition}:s3:::*provisioning_parameters.json
              - Sid: FleetStatus
                Effect: Allow
                Action: dynamodb:GetItem
                Resource: !Sub arn:${AWS::Partition}:dynamodb:*:${AWS::AccountId}:table/parallelcluster-*
                Condition:
                  ForAllValues:StringEquals: {"dynamodb:LeadingKeys": [COMPUTE_FLEET]}
              # The wildcard also covers a probe's qualifiers.
              - Sid: SlurmProbes
                Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !Sub arn:${AWS::Partition}:lambda:*:${AWS::AccountId}:function:${HubName}-probe-*
              - !If
                - HasOperator
                - Sid: Doctor
                  Effect: Allow
                  Action:
                    - cloudtrail:DescribeTrails
                    - cloudtrail:GetEventSelectors
                    - cloudtrail:GetTrailStatus
                    - events:ListRuleNamesByTarget
                    - events:ListRules
                    - events:ListTargetsByRule
                    - sqs:GetQueueAttributes
                    - sqs:GetQueueUrl
                  Resource: "*"
                - !Ref AWS::NoValue

  TagsRole:
    Type: AWS::IAM::Role
    Condition: HasTagsRole
    Properties:
      RoleName: !Sub ${HubName}-tags
      Description: Lets hpc-warden write tags
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${HubAccount}:root"}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {"sts:RoleSessionName": hpc-warden}
              ArnEquals:
                aws:PrincipalArn:
                  - !Sub arn:${AWS::Partition}:iam::${HubAccount}:role/${HubName}-tagger
                  - !Sub arn:${AWS::Partition}:iam::${HubAccount}:role/${HubName}-reconciler
      Policies:
        - PolicyName: tags
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Tag
                Effect: Allow
                Action: ["batch:TagResource", "ec2:CreateTags", "pcs:TagResource", "sagemaker:AddTags"]
                Resource:
                  - !Sub arn:${AWS::Partition}:batch:*:${AWS::AccountId}:compute-environment/*
                  - !Sub arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job-queue/*
                  - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                  - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:network-interface/*
                  - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
                  - !Sub arn:${AWS::Partition}:pcs:*:${AWS::AccountId}:cluster/*
                  - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:cluster/*
              - Sid: RemoveOnlyOurMarker
                Effect: Allow
                Action: ["batch:UntagResource", "ec2:DeleteTags", "pcs:UntagResource", "sagemaker:DeleteTags"]
                Resource:
                  - !Sub arn:${AWS::Partition}:batch:*:${AWS::AccountId}:compute-environment/*
                  - !Sub arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job-queue/*
                  - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                  - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:network-interface/*
                  - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
                  - !Sub arn:${AWS::Partition}:pcs:*:${AWS::AccountId}:cluster/*
                  - !Sub arn:${AWS::Partition}:sagemaker:*:${AWS::AccountId}:cluster/*
                Condition:
                  ForAllValues:StringEquals: {"aws:TagKeys": ["hpc-warden:inherited"]}
                  # ForAllValues also holds for no keys at all, with which DeleteTags removes every tag.
                  "Null": {"aws:TagKeys": "false"}
              # Shared volumes are among the volumes above.
              - Sid: TagAssets
                Effect: Allow
                Action:
                  - ec2:CreateTags
                  - elasticfilesystem:TagResource
                  - elasticloadbalancing:AddTags
                  - fsx:TagResource
                  - logs:TagResource
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:capacity-reservation/*
                  - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:elastic-ip/*
                  - !Sub arn:${AWS::Partition}:elasticfilesystem:*:${AWS::AccountId}:file-system/*
                  - !Sub arn:${AWS::Partition}:elasticloadbalancing:*:${AWS::AccountId}:loadbalancer/net/*
                  - !Sub arn:${AWS::Partition}:fsx:*:${AWS::AccountId}:file-cache/*
                  - !Sub arn:${AWS::Partition}:fsx:*:${AWS::AccountId}:file-system/*
                  - !Sub arn:${AWS::Partition}:fsx:*:${AWS::AccountId}:volume/*
                  - !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/aws/parallelcluster/*
              - Sid: RemoveOnlyOurMarkerFromAssets
                Effect: Allow
                Action:
                  - ec2:DeleteTags
                  - elasticfilesystem:UntagResource
                  - elasticloadbalancing:RemoveTags
                  - fsx:UntagResource
                  - logs:UntagResource
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:capacity-reservation/*
                  - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:elastic-ip/*
                  - !Sub arn:${AWS::Partition}:elasticfilesystem:*:${AWS::AccountId}:file-system/*
                  - !Sub arn:${AWS::Partition}:elasticloadbalancing:*:${AWS::AccountId}:loadbalancer/net/*
                  - !Sub arn:${AWS::Partition}:fsx:*:${AWS::AccountId}:file-cache/*
                  - !Sub arn:${AWS::Partition}:fsx:*:${AWS::AccountId}:file-system/*
                  - !Sub arn:${AWS::Partition}:fsx:*:${AWS::AccountId}:volume/*
                  - !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/aws/parallelcluster/*
                Condition:
                  ForAllValues:StringEquals: {"aws:TagKeys": ["hpc-warden:inherited"]}
                  "Null": {"aws:TagKeys": "false"}
              # The platforms find, and terminate, their instances by these.
              - Sid: NeverPlatformKeys
                Effect: Deny
                Action: "*"
                Resource: "*"
                Condition:
                  ForAnyValue:StringLike:
                    aws:TagKeys: ["aws:*", "parallelcluster:*", AWSPCSManaged, AWSBatchServiceTag, AmazonECSManaged]

  MappingsRole:
    Type: AWS::IAM::Role
    Condition: HasMappingsRole
    Properties:
      RoleName: !Sub ${HubName}-mappings
      Description: Lets hpc-warden repair and create queues
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${HubAccount}:root"}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {"sts:RoleSessionName": hpc-warden}
              ArnEquals:
                aws:PrincipalArn:
                  - !Sub arn:${AWS::Partition}:iam::${HubAccount}:role/${HubName}-reconciler
      Policies:
        - PolicyName: mappings
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: PcsQueues
                Effect: Allow
                Action: ["pcs:CreateQueue", "pcs:UpdateQueue"]
                Resource: !Sub arn:${AWS::Partition}:pcs:*:${AWS::AccountId}:cluster/*
              # Batch authorises the queue, the environments that it is given and its scheduling policy.
              - Sid: BatchQueues
                Effect: Allow
                Action: batch:UpdateJobQueue
                Resource:
                  - !Sub arn:${AWS::Partition}:batch:*:${AWS::AccountId}:compute-environment/*
                  - !Sub arn:${AWS::Partition}:batch:*:${AWS::AccountId}:job-queue/*
                  - !Sub arn:${AWS::Partition}:batch:*:${AWS::AccountId}:scheduling-policy/*

  VersionsRole:
    Type: AWS::IAM::Role
    Condition: HasVersionsRole
    Properties:
      RoleName: !Sub ${HubName}-versions
      Description: Lets hpc-warden roll AMIs and stop idle fleets
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${HubAccount}:root"}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {"sts:RoleSessionName": hpc-warden}
              ArnEquals:
                aws:PrincipalArn:
                  - !Sub arn:${AWS::Partition}:iam::${HubAccount}:role/${HubName}-reconciler
      Policies:
        - PolicyName: versions
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # PCS has no condition key for the AMI, or for any other setting of a group.
              - Sid: RollImages
                Effect: Allow
                Action: pcs:UpdateComputeNodeGroup
                Resource: !Sub arn:${AWS::Partition}:pcs:*:${AWS::AccountId}:cluster/*
              # IAM sees which attributes are written, and neither their values nor whether the fleet is busy.
              - Sid: StopFleets
                Effect: Allow
                Action: dynamodb:UpdateItem
                Resource: !Sub arn:${AWS::Partition}:dynamodb:*:${AWS::AccountId}:table/parallelcluster-*
                Condition:
                  ForAllValues:StringEquals:
                    dynamodb:LeadingKeys: [COMPUTE_FLEET]
                    dynamodb:Attributes: [Id, Data, Status, LastUpdatedTime]
              # PCS updates a node group only for a caller who could launch its instances. No function makes these calls.
              - Sid: PcsDemandsLaunching
                Effect: Allow
                Action:
                  - ec2:CreateFleet
                  - ec2:DescribeCapacityBlockStatus
                  - ec2:DescribeCapacityBlocks
                  - ec2:DescribeCapacityReservations
                  - ec2:DescribeImages
                  - ec2:DescribeInstanceTypeOfferings
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeKeyPairs
                  - ec2:DescribeLaunchTemplateVersions
                  - ec2:DescribeLaunchTemplates
                  - ec2:DescribeSecurityGroups
                  - ec2:DescribeSubnets
                  - ec2:DescribeVpcs
                  - ec2:RunInstances
                  - iam:GetInstanceProfile
                Resource: "*"
              - Sid: PcsDemandsTaggingAtLaunch
                Effect: Allow
                Action: ec2:CreateTags
                Resource: "*"
                Condition:
                  StringEquals: {"ec2:CreateAction": [CreateFleet, RunInstances]}
              - Sid: PcsDemandsNodeRoles
                Effect: Allow
                Action: iam:PassRole
                Resource:
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/AWSPCS*
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*/AWSPCS*
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-pcs/*
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*/aws-pcs/*
                Condition:
                  StringEquals: {"iam:PassedToService": ec2.amazonaws.com}

  # One in each region, so that no region's stack has to wait for another's.
  ForwardingRole:
    Type: AWS::IAM::Role
    Properties:
      Description: Lets EventBridge send events to hpc-warden's bus
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: forward
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: events:PutEvents
                Resource: !Sub arn:${AWS::Partition}:events:${HubRegion}:${HubAccount}:event-bus/${HubName}

  ForwardingDeadLetters:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  ForwardingDeadLettersPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref ForwardingDeadLetters]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt ForwardingDeadLetters.Arn
            Condition:
              ArnLike: {"aws:SourceArn": !Sub "arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${HubName}-*"}
          - Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt ForwardingDeadLetters.Arn
            Condition:
              Bool: {"aws:SecureTransport": "false"}

  NodeLaunches:
    Type: AWS::Events::Rule
    Condition: EnforcesTags
    DependsOn: ForwardingDeadLettersPolicy
    Properties:
      Name: !Sub ${HubName}-node-launches
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail: {state: [running]}
      Targets:
        - Id: hub
          Arn: !Sub arn:${AWS::Partition}:events:${HubRegion}:${HubAccount}:event-bus/${HubName}
          RoleArn: !GetAtt ForwardingRole.Arn
          DeadLetterConfig: {Arn: !GetAtt ForwardingDeadLetters.Arn}

  LaunchFailures:
    Type: AWS::Events::Rule
    DependsOn: ForwardingDeadLettersPolicy
    Properties:
      Name: !Sub ${HubName}-launch-failures
      EventPattern:
        source: [aws.ec2]
        detail-type: [AWS API Call via CloudTrail]
        detail:
          $or:
            - eventName: [RunInstances, CreateFleet]
              errorCode: [anything-but: [Client.DryRunOperation, DryRunOperation]]
            # A fleet that launches nothing still succeeds.
            - eventName: [CreateFleet]
              errorCode: [exists: false]
      Targets:
        - Id: hub
          Arn: !Sub arn:${AWS::Partition}:events:${HubRegion}:${HubAccount}:event-bus/${HubName}
          RoleArn: !GetAtt ForwardingRole.Arn
          DeadLetterConfig: {Arn: !GetAtt ForwardingDeadLetters.Arn}

  # An allow-list, because every booting node makes a PCS write call of its own.
  PcsCalls:
    Type: AWS::Events::Rule
    DependsOn: ForwardingDeadLettersPolicy
    Properties:
      Name: !Sub ${HubName}-pcs-calls
      EventPattern:
        source: [aws.pcs]
        detail-type: [AWS API Call via CloudTrail]
        detail:
          eventName:
            - CreateCluster
            - UpdateCluster
            - DeleteCluster
            - CreateComputeNodeGroup
            - UpdateComputeNodeGroup
            - DeleteComputeNodeGroup
            - CreateQueue
            - UpdateQueue
            - DeleteQueue
            - TagResource
            - UntagResource
      Targets:
        - Id: hub
          Arn: !Sub arn:${AWS::Partition}:events:${HubRegion}:${HubAccount}:event-bus/${HubName}
          RoleArn: !GetAtt ForwardingRole.Arn
          DeadLetterConfig: {Arn: !GetAtt ForwardingDeadLetters.Arn}

  StackChanges:
    Type: AWS::Events::Rule
    DependsOn: ForwardingDeadLettersPolicy
    Properties:
      Name: !Sub ${HubName}-stack-changes
      EventPattern:
        source: [aws.cloudformation]
        detail-type: [CloudFormation Stack Status Change]
      Targets:
        - Id: hub
          Arn: !Sub arn:${AWS::Partition}:events:${HubRegion}:${HubAccount}:event-bus/${HubName}
          RoleArn: !GetAtt ForwardingRole.Arn
          DeadLetterConfig: {Arn: !GetAtt ForwardingDeadLetters.Arn}

  HeadNodeAlarms:
    Type: AWS::Events::Rule
    DependsOn: ForwardingDeadLettersPolicy
    Properties:
      Name: !Sub ${HubName}-head-node-alarms
      EventPattern:
        source: [aws.cloudwatch]
        detail-type: [CloudWatch Alarm State Change]
        detail:
          alarmName:
            - suffix: -HeadNode
            - suffix: -HeadNode-ClustermgtdHeartbeat
            - suffix: -HeadNode-Cpu
            - suffix: -HeadNode-Disk
            - suffix: -HeadNode-Health
            - suffix: -HeadNode-Mem
            - suffix: Alarm_HeadNode
      Targets:
        - Id: hub
          Arn: !Sub arn:${AWS::Partition}:events:${HubRegion}:${HubAccount}:event-bus/${HubName}
          RoleArn: !GetAtt ForwardingRole.Arn
          DeadLetterConfig: {Arn: !GetAtt ForwardingDeadLetters.Arn}

  HyperPodChanges:
    Type: AWS::Events::Rule
    DependsOn: ForwardingDeadLettersPolicy
    Properties:
      Name: !Sub ${HubName}-hyperpod-changes
      EventPattern:
        source: [aws.sagemaker]
        detail-type:
          - SageMaker HyperPod Cluster Event
          - SageMaker HyperPod Cluster Node Health Event
          - SageMaker HyperPod Cluster State Change
        detail:
          EventDetails:
            # Only the first type has a level, and not always.
            EventLevel: [anything-but: Info, exists: false]
      Targets:
        - Id: hub
          Arn: !Sub arn:${AWS::Partition}:events:${HubRegion}:${HubAccount}:event-bus/${HubName}
          RoleArn: !GetAtt ForwardingRole.Arn
          DeadLetterConfig: {Arn: !GetAtt ForwardingDeadLetters.Arn}

  # Batch events hold commands and environments, so the two Batch rules have no dead-letter queue to keep them in.
  BatchJobs:
    Type: AWS::Events::Rule
    Properties:
      Name: !Sub ${HubName}-batch-jobs
      EventPattern:
        source: [aws.batch]
        $or:
          - detail-type: [Batch Job State Change]
            detail: {status: [FAILED]}
          - detail-type: [Batch Job Queue Blocked]
      Targets:
        - Id: hub
          Arn: !Sub arn:${AWS::Partition}:events:${HubRegion}:${HubAccount}:event-bus/${HubName}
          RoleArn: !GetAtt ForwardingRole.Arn

  BatchCalls:
    Type: AWS::Events::Rule
    Properties:
      Name: !Sub ${HubName}-batch-calls
      EventPattern:
        source: [aws.batch]
        detail-type: [AWS API Call via CloudTrail]
        detail:
          eventName:
            - CreateComputeEnvironment
            - UpdateComputeEnvironment
            - DeleteComputeEnvironment
            - CreateJobQueue
            - UpdateJobQueue
            - DeleteJobQueue
            - RegisterJobDefinition
            - DeregisterJobDefinition
            - TagResource
            - UntagResource
      Targets:
        - Id: hub
          Arn: !Sub arn:${AWS::Partition}:events:${HubRegion}:${HubAccount}:event-bus/${HubName}
          RoleArn: !GetAtt ForwardingRole.Arn

Outputs:
  ForwardingDeadLetters:
    Description: Events that could not be sent to the hub
    Value: !Ref ForwardingDeadLetters
  ForwardingDeadLettersName:
    Value: !GetAtt ForwardingDeadLetters.QueueName
