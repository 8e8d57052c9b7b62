AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: hpc-warden keeps HPC clusters tagged, wired as declared and on approved versions, and reports failures

Parameters:
  NotificationEmail:
    Type: String
    Default: ""
    AllowedPattern: '([^@\s]+@[^@\s]+)?'
    Description: Receives failures, the daily digest and hpc-warden's own alarms, once it confirms the subscription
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
  IntervalMinutes:
    Type: Number
    Default: 5
    MinValue: 1
    MaxValue: 1440
    Description: How often a cluster is read when no event asks for it sooner
  SpokeAccounts:
    Type: String
    Default: ""
    AllowedPattern: "([0-9]{12}(,[0-9]{12})*)?"
    ConstraintDescription: must be account ids separated by commas, without spaces
    Description: Other accounts that may send events
  SpokeOrganization:
    Type: String
    Default: ""
    AllowedPattern: "(o-[a-z0-9]{10,32})?"
    Description: An organisation whose accounts may send events
  SpokeOrganizationPaths:
    Type: String
    Default: ""
    AllowedPattern: "(o-[a-z0-9]{10,32}/[-a-z0-9/*]+(,o-[a-z0-9]{10,32}/[-a-z0-9/*]+)*)?"
    Description: Only these units may send events, each as o-.../r-.../ou-.../* and separated by commas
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
  RouteTopics:
    Type: String
    Default: "*:*:*"
    AllowedPattern: "[-a-z0-9*]+:[0-9*]+:[-A-Za-z0-9_*]+"
    Description: The topics that the policy's routes may publish to, as REGION:ACCOUNT:NAME with wildcards
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [7, 14, 30, 60, 90, 180, 365, 400, 731, 1827, 3653]
    Description: How long the functions' logs are kept

Conditions:
  HasEmail: !Not [!Equals [!Ref NotificationEmail, ""]]
  EnforcesTags: !Equals [!Ref EnforceTags, "true"]
  EnforcesMappings: !Equals [!Ref EnforceMappings, "true"]
  EnforcesVersions: !Equals [!Ref EnforceVersions, "true"]
  HasSpokeAccounts: !Not [!Equals [!Ref SpokeAccounts, ""]]
  HasOrganizationId: !Not [!Equals [!Ref SpokeOrganization, ""]]
  HasOrganizationPaths: !Not [!Equals [!Ref SpokeOrganizationPaths, ""]]
  HasOrganization: !Or [!Condition HasOrganizationId, !Condition HasOrganizationPaths]

Globals:
  Function:
    Runtime: python3.13
    Architectures: [x86_64]
    Layers: [!Ref CoreLayer]
    LoggingConfig: {LogGroup: !Ref Logs}
    Environment:
      Variables:
        WARDEN_NAME: !Ref AWS::StackName
        WARDEN_ACCOUNT: !Ref AWS::AccountId
        WARDEN_PARTITION: !Ref AWS::Partition
        WARDEN_TABLE: !Ref Table
        WARDEN_WORK_QUEUE: !Ref WorkQueue
        WARDEN_TOPIC: !Ref Topic
        WARDEN_CHAT_TOPIC: !Ref ChatTopic
        WARDEN_ROUTE_TOPIC: !Ref RouteTopic
        WARDEN_BUCKET: !Ref Bucket
        WARDEN_DUTIES: !Join
          - ","
          - [!If [EnforcesTags, tags, ""], !If [EnforcesMappings, mappings, ""], !If [EnforcesVersions, versions, ""]]
        WARDEN_INTERVAL_MINUTES: !Ref IntervalMinutes
        POWERTOOLS_SERVICE_NAME: !Ref AWS::StackName
        POWERTOOLS_METRICS_NAMESPACE: hpc-warden

Resources:
  # ---- Functions. Their roles reach only this stack and its routes' topics. Clusters are for those of stacks/spoke.yaml.
  # A function that assumes one of those waits for Home, so that new code never runs before its grants are there.

  CoreLayer:
    Type: AWS::Serverless::LayerVersion
    Metadata: {BuildMethod: makefile}
    Properties:
      LayerName: !Ref AWS::StackName
      ContentUri: layers/core
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [x86_64]
      RetentionPolicy: Delete

  Tagger:
    Type: AWS::Serverless::Function
    DependsOn: Home
    Properties:
      FunctionName: !Sub ${AWS::StackName}-tagger
      Description: Tags new nodes, their volumes and their interfaces
      CodeUri: functions/tagger
      Handler: hpc_warden_tagger.handler
      Role: !GetAtt TaggerRole.Arn
      MemorySize: 1024
      Timeout: 60
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt NodeQueue.Arn
            # Polling an empty queue is billed too.
            Enabled: !If [EnforcesTags, true, false]
            # Few, large batches: the clusters' own scaling draws on the same EC2 rate limits.
            BatchSize: 1000
            MaximumBatchingWindowInSeconds: 25
            ScalingConfig: {MaximumConcurrency: 2}
            FunctionResponseTypes: [ReportBatchItemFailures]

  TaggerRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${AWS::StackName}-tagger
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: tagger
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ReceiveMessage]
                Resource: !GetAtt NodeQueue.Arn
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - !Sub arn:${AWS::Partition}:iam::*:role/${AWS::StackName}-read
                  - !Sub arn:${AWS::Partition}:iam::*:role/${AWS::StackName}-tags
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn

  Intake:
    Type: AWS::Serverless::Function
    DependsOn: Home
    Properties:
      FunctionName: !Sub ${AWS::StackName}-intake
      Description: Turns events into passes over the clusters that they concern
      CodeUri: functions/intake
      Handler: hpc_warden_intake.handler
      Role: !GetAtt IntakeRole.Arn
      MemorySize: 512
      Timeout: 60
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt EventQueue.Arn
            BatchSize: 1000
            MaximumBatchingWindowInSeconds: 5
            ScalingConfig: {MaximumConcurrency: 2}
            FunctionResponseTypes: [ReportBatchItemFailures]

  IntakeRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${AWS::StackName}-intake
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: intake
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ReceiveMessage]
                Resource: !GetAtt EventQueue.Arn
              - Effect: Allow
                Action: sts:AssumeRole
                Resource: !Sub arn:${AWS::Partition}:iam::*:role/${AWS::StackName}-read
              - Effect: Allow
                Action: [dynamodb:BatchWriteItem, dynamodb:GetItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt WorkQueue.Arn

  Sweep:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-sweep
      Description: Queues the clusters that are due for a pass
      CodeUri: functions/sweep
      Handler: hpc_warden_sweep.handler
      Role: !GetAtt SweepRole.Arn
      MemorySize: 256
      Timeout: 50
      # The next minute's run does whatever this one missed.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${AWS::StackName}-sweep
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: sweep
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:BatchWriteItem, dynamodb:GetItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt WorkQueue.Arn

  Reconciler:
    Type: AWS::Serverless::Function
    DependsOn: Home
    Properties:
      FunctionName: !Sub ${AWS::StackName}-reconciler
      Description: Reads one cluster, records its findings and makes the changes that are allowed
      CodeUri: functions/reconciler
      Handler: hpc_warden_reconciler.handler
      Role: !GetAtt ReconcilerRole.Arn
      MemorySize: 768
      Timeout: 300
      Environment:
        Variables:
          WARDEN_NOTIFIER: !Ref Notifier
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt WorkQueue.Arn
            # Each pass gets the whole timeout, and a slow cluster delays no other.
            BatchSize: 1
            ScalingConfig: {MaximumConcurrency: 10}
            FunctionResponseTypes: [ReportBatchItemFailures]

  ReconcilerRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${AWS::StackName}-reconciler
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: reconciler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:ReceiveMessage]
                Resource: !GetAtt WorkQueue.Arn
              - Effect: Allow
                Action: sts:AssumeRole
                Resource:
                  - !Sub arn:${AWS::Partition}:iam::*:role/${AWS::StackName}-read
                  - !Sub arn:${AWS::Partition}:iam::*:role/${AWS::StackName}-tags
                  - !Sub arn:${AWS::Partition}:iam::*:role/${AWS::StackName}-mappings
                  - !Sub arn:${AWS::Partition}:iam::*:role/${AWS::StackName}-versions
              - Effect: Allow
                Action: [dynamodb:BatchWriteItem, dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt Notifier.Arn
              - Effect: Allow
                Action: [organizations:ListAccountsForParent, organizations:ListOrganizationalUnitsForParent, pricing:GetProducts]
                Resource: "*"
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt WorkQueue.Arn

  Notifier:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-notifier
      Description: Sends the messages that are due
      CodeUri: functions/notifier
      Handler: hpc_warden_notifier.handler
      Role: !GetAtt NotifierRole.Arn
      MemorySize: 512
      # Shorter than its lease, so that two runs never send the same message.
      Timeout: 50
      # The next minute's run does whatever this one missed.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}

  NotifierRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${AWS::StackName}-notifier
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: notifier
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:BatchGetItem, dynamodb:BatchWriteItem, dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub ${Table.Arn}/index/outbox
              - Effect: Allow
                Action: sns:Publish
                Resource:
                  - !Ref Topic
                  - !Ref ChatTopic
                  - !Ref RouteTopic
                  - !Sub arn:${AWS::Partition}:sns:${RouteTopics}
              - Effect: Allow
                Action: sns:ListSubscriptionsByTopic
                Resource: !Ref RouteTopic
              - Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey]
                Resource: !GetAtt TopicKey.Arn
              # A route's topic may have a key of its own.
              - Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey]
                Resource: !Sub arn:${AWS::Partition}:kms:*:*:key/*
                Condition:
                  StringLike:
                    kms:ViaService: sns.*
                    kms:EncryptionContext:aws:sns:topicArn: !Sub arn:${AWS::Partition}:sns:${RouteTopics}
              - Effect: Allow
                Action: sns:Subscribe
                Resource: !Ref RouteTopic
                Condition:
                  StringEquals: {sns:Protocol: email}
              # IAM asks about the topic, and not about the subscription.
              - Effect: Allow
                Action: sns:Unsubscribe
                Resource: !Ref RouteTopic
              - Effect: Allow
                Action: events:PutEvents
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default

  Compliance:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub ${AWS::StackName}-compliance
      Description: Writes the daily report and sends the digest
      CodeUri: functions/compliance
      Handler: hpc_warden_compliance.handler
      Role: !GetAtt ComplianceRole.Arn
      MemorySize: 1024
      Timeout: 300

  ComplianceRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${AWS::StackName}-compliance
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Ref WriteLogs]
      Policies:
        - PolicyName: compliance
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:BatchWriteItem, dynamodb:GetItem, dynamodb:Query, dynamodb:Scan]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource: !Sub ${Bucket.Arn}/reports/*
              - Effect: Allow
                Action: sns:Publish
                Resource:
                  - !Ref Topic
                  - !Ref ChatTopic
                  - !Ref RouteTopic
                  - !Sub arn:${AWS::Partition}:sns:${RouteTopics}
              - Effect: Allow
                Action: sns:ListSubscriptionsByTopic
                Resource: !Ref RouteTopic
              - Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey]
                Resource: !GetAtt TopicKey.Arn
              # A route's topic may have a key of its own.
              - Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey]
                Resource: !Sub arn:${AWS::Partition}:kms:*:*:key/*
                Condition:
                  StringLike:
                    kms:ViaService: sns.*
                    kms:EncryptionContext:aws:sns:topicArn: !Sub arn:${AWS::Partition}:sns:${RouteTopics}

  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  WriteLogs:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt Logs.Arn

  # ---- Schedules. A rule can fire as soon as it exists, and a refused delivery is not retried. SAM's own Schedule event
  # makes the permission after the rule, so these are written out, under the ids that SAM gives them.

  SweepSchedulePermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Sweep
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}-sweep

  SweepSchedule:
    Type: AWS::Events::Rule
    DependsOn: [SweepSchedulePermission, RuleTargetsPolicy]
    Properties:
      Name: !Sub ${AWS::StackName}-sweep
      ScheduleExpression: rate(1 minute)
      Targets:
        - Id: SweepScheduleLambdaTarget
          Arn: !GetAtt Sweep.Arn
          DeadLetterConfig: {Arn: !GetAtt RuleDeadLetters.Arn}

  NotifierSchedulePermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Notifier
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}-notifier

  NotifierSchedule:
    Type: AWS::Events::Rule
    DependsOn: [NotifierSchedulePermission, RuleTargetsPolicy]
    Properties:
      Name: !Sub ${AWS::StackName}-notifier
      ScheduleExpression: rate(1 minute)
      Targets:
        - Id: NotifierScheduleLambdaTarget
          Arn: !GetAtt Notifier.Arn
          DeadLetterConfig: {Arn: !GetAtt RuleDeadLetters.Arn}

  ComplianceSchedulePermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Compliance
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}-compliance

  ComplianceSchedule:
    Type: AWS::Events::Rule
    DependsOn: [ComplianceSchedulePermission, RuleTargetsPolicy]
    Properties:
      Name: !Sub ${AWS::StackName}-compliance
      ScheduleExpression: cron(0 6 * * ? *)
      Targets:
        - Id: ComplianceScheduleLambdaTarget
          Arn: !GetAtt Compliance.Arn
          DeadLetterConfig: {Arn: !GetAtt RuleDeadLetters.Arn}

  # ---- Events

  Home:
    Type: AWS::CloudFormation::Stack
    # The bus drops an event that no rule takes.
    DependsOn: [EventBus, EventRule, BatchJobRule, BatchCallRule]
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      TemplateURL: stacks/spoke.yaml
      # Only what is known beforehand: a change set checks these against the patterns before any resource exists.
      Parameters:
        HubName: !Ref AWS::StackName
        HubAccount: !Ref AWS::AccountId
        HubRegion: !Ref AWS::Region
        EnforceTags: !Ref EnforceTags
        EnforceMappings: !Ref EnforceMappings
        EnforceVersions: !Ref EnforceVersions
        OperatorRoleArn: !Ref OperatorRoleArn
        PcsLogGroups: !Ref PcsLogGroups

  EventBus:
    Type: AWS::Events::EventBus
    Properties:
      Name: !Ref AWS::StackName
      Policy:
        Version: "2012-10-17"
        Statement:
          - Sid: Accounts
            Effect: Allow
            Principal:
              AWS: !If [HasSpokeAccounts, !Split [",", !Ref SpokeAccounts], !Ref AWS::AccountId]
            Action: events:PutEvents
            Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${AWS::StackName}
          - !If
            - HasOrganization
            - Sid: Organization
              Effect: Allow
              Principal: "*"
              Action: events:PutEvents
              Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${AWS::StackName}
              Condition:
                StringEquals:
                  aws:PrincipalOrgID: !If
                    - HasOrganizationId
                    - !Ref SpokeOrganization
                    - !Select [0, !Split ["/", !Ref SpokeOrganizationPaths]]
                ForAnyValue:StringLike: !If
                  - HasOrganizationPaths
                  - aws:PrincipalOrgPaths: !Split [",", !Ref SpokeOrganizationPaths]
                  - !Ref AWS::NoValue
            - !Ref AWS::NoValue

  # The spokes choose the events; these rules only sort them. Nobody but AWS can send an event with an aws.* source.
  NodeRule:
    Type: AWS::Events::Rule
    Condition: EnforcesTags
    DependsOn: RuleTargetsPolicy
    Properties:
      EventBusName: !Ref EventBus
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
      Targets:
        - Id: queue
          Arn: !GetAtt NodeQueue.Arn
          DeadLetterConfig: {Arn: !GetAtt RuleDeadLetters.Arn}

  EventRule:
    Type: AWS::Events::Rule
    DependsOn: RuleTargetsPolicy
    Properties:
      EventBusName: !Ref EventBus
      EventPattern:
        source: [aws.cloudformation, aws.cloudwatch, aws.ec2, aws.pcs, aws.sagemaker]
        detail-type: [anything-but: EC2 Instance State-change Notification]
      Targets:
        - Id: queue
          Arn: !GetAtt EventQueue.Arn
          DeadLetterConfig: {Arn: !GetAtt RuleDeadLetters.Arn}

  # Batch events hold commands and environments. Only ids, numbers and flags reach the queue, and these two rules
  # have no dead-letter queue, which could be given the whole event. A transformer escapes nothing, so it must copy no
  # free text; and every value is in quotes, so that one that is absent still leaves JSON.
  BatchJobRule:
    Type: AWS::Events::Rule
    DependsOn: RuleTargetsPolicy
    Properties:
      EventBusName: !Ref EventBus
      EventPattern:
        source: [aws.batch]
        detail-type: [Batch Job State Change, Batch Job Queue Blocked]
      Targets:
        - Id: queue
          Arn: !GetAtt EventQueue.Arn
          InputTransformer:
            InputPathsMap:
              id: $.id
              type: $.detail-type
              account: $.account
              region: $.region
              time: $.time
              job: $.detail.jobId
              queue: $.detail.jobQueue
              status: $.detail.status
              exit: $.detail.container.exitCode
              cancelled: $.detail.isCancelled
              terminated: $.detail.isTerminated
              size: $.detail.arrayProperties.size
              failed: $.detail.arrayProperties.statusSummary.FAILED
            InputTemplate: >-
              {"source": "aws.batch", "id": "<id>", "detail-type": "<type>", "account": "<account>",
              "region": "<region>", "time": "<time>", "detail": {"jobId": "<job>", "jobQueue": "<queue>",
              "status": "<status>", "container": {"exitCode": "<exit>"},
              "isCancelled": "<cancelled>", "isTerminated": "<terminated>",
              "arrayProperties": {"size": "<size>", "statusSummary": {"FAILED": "<failed>"}}}}

  BatchCallRule:
    Type: AWS::Events::Rule
    DependsOn: RuleTargetsPolicy
    Properties:
      EventBusName: !Ref EventBus
      EventPattern:
        source: [aws.batch]
        detail-type: [AWS API Call via CloudTrail]
      Targets:
        - Id: queue
          Arn: !GetAtt EventQueue.Arn
          InputTransformer:
            InputPathsMap:
              id: $.id
              type: $.detail-type
              account: $.account
              region: $.region
              time: $.time
              call: $.detail.eventName
            InputTemplate: >-
              {"source": "aws.batch", "id": "<id>", "detail-type": "<type>", "account": "<account>",
              "region": "<region>", "time": "<time>", "detail": {"eventName": "<call>"}}

  # ---- Queues

  # Six timeouts and the batching window, as Lambda advises.
  NodeQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      VisibilityTimeout: 385
      RedrivePolicy: {deadLetterTargetArn: !GetAtt NodeDeadLetters.Arn, maxReceiveCount: 3}
      SqsManagedSseEnabled: true

  EventQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      VisibilityTimeout: 365
      RedrivePolicy: {deadLetterTargetArn: !GetAtt EventDeadLetters.Arn, maxReceiveCount: 3}
      SqsManagedSseEnabled: true

  # A message in flight blocks its cluster's group, so a crashed pass is retried as soon as it is surely over.
  WorkQueue:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      FifoQueue: true
      VisibilityTimeout: 330
      RedrivePolicy: {deadLetterTargetArn: !GetAtt WorkDeadLetters.Arn, maxReceiveCount: 3}
      SqsManagedSseEnabled: true

  NodeDeadLetters:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  EventDeadLetters:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  WorkDeadLetters:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      FifoQueue: true
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  RuleDeadLetters:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  RuleTargetsPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref NodeQueue, !Ref EventQueue, !Ref RuleDeadLetters]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: "*"
            Condition:
              ArnLike:
                aws:SourceArn:
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}/*
                  - !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/${AWS::StackName}-*
          - {Effect: Deny, Principal: "*", Action: "sqs:*", Resource: "*", Condition: {Bool: {aws:SecureTransport: "false"}}}

  OtherQueuesPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref WorkQueue, !Ref NodeDeadLetters, !Ref EventDeadLetters, !Ref WorkDeadLetters]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Deny, Principal: "*", Action: "sqs:*", Resource: "*", Condition: {Bool: {aws:SecureTransport: "false"}}}

  # ---- State and reports. They outlive the stack, and their generated names let a new stack start beside them.

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: outbox, AttributeType: S}
        - {AttributeName: due, AttributeType: "N"}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: outbox
          KeySchema:
            - {AttributeName: outbox, KeyType: HASH}
            - {AttributeName: due, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration: [ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}]
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      LifecycleConfiguration:
        Rules:
          - {Status: Enabled, Prefix: reports/, ExpirationInDays: 400, NoncurrentVersionExpiration: {NoncurrentDays: 400}}
          - {Status: Enabled, Prefix: reports/, ExpiredObjectDeleteMarker: true}
      # A report is evidence, so one that is written again or deleted is kept.
      VersioningConfiguration: {Status: Enabled}

  BucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref Bucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Bucket.Arn, !Sub "${Bucket.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  # ---- Messages

  # Alarms cannot publish to a topic under SNS's own key.
  TopicKey:
    Type: AWS::KMS::Key
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      Description: !Sub Encrypts the topics of ${AWS::StackName}
      EnableKeyRotation: true
      # The first two rotations each add the key's price again, and it protects messages only until they are delivered.
      RotationPeriodInDays: 2560
      PendingWindowInDays: 7
      KeyPolicy:
        Version: "2012-10-17"
        Statement:
          - Sid: ByIamPolicy
            Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:root"}
            Action: kms:*
            Resource: "*"
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: [kms:Decrypt, kms:GenerateDataKey*]
            Resource: "*"

  Topic:
    Type: AWS::SNS::Topic
    Properties:
      DisplayName: hpc-warden
      KmsMasterKeyId: !Ref TopicKey

  ChatTopic:
    Type: AWS::SNS::Topic
    Properties:
      KmsMasterKeyId: !Ref TopicKey

  # The notifier subscribes each address of the policy's routes, with a filter for that address's own messages.
  RouteTopic:
    Type: AWS::SNS::Topic
    Properties:
      DisplayName: hpc-warden
      KmsMasterKeyId: !Ref TopicKey

  TopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref Topic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref Topic
            Condition:
              ArnLike:
                aws:SourceArn: !Sub arn:${AWS::Partition}:cloudwatch:${AWS::Region}:${AWS::AccountId}:alarm:${AWS::StackName}-*
          - Sid: TlsOnly
            Effect: Deny
            Principal: "*"
            Action: sns:Publish
            Resource: !Ref Topic
            Condition:
              Bool: {aws:SecureTransport: "false"}

  ChatTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref ChatTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TlsOnly
            Effect: Deny
            Principal: "*"
            Action: sns:Publish
            Resource: !Ref ChatTopic
            Condition:
              Bool: {aws:SecureTransport: "false"}

  RouteTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref RouteTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TlsOnly
            Effect: Deny
            Principal: "*"
            Action: sns:Publish
            Resource: !Ref RouteTopic
            Condition:
              Bool: {aws:SecureTransport: "false"}

  Email:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties:
      TopicArn: !Ref Topic
      Protocol: email
      Endpoint: !Ref NotificationEmail

  # ---- Own health. CloudWatch publishes these itself, so they arrive when no function works.

  NodeDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: TopicPolicy
    Properties:
      AlarmName: !Sub ${AWS::StackName}-node-dead-letters
      AlarmDescription: The tagger has given up on some launches. Run `hpc-warden doctor`.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt NodeDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      AlarmActions: [!Ref Topic]

  EventDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: TopicPolicy
    Properties:
      AlarmName: !Sub ${AWS::StackName}-event-dead-letters
      AlarmDescription: Intake has given up on some events. Run `hpc-warden doctor`.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt EventDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      AlarmActions: [!Ref Topic]

  WorkDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: TopicPolicy
    Properties:
      AlarmName: !Sub ${AWS::StackName}-work-dead-letters
      AlarmDescription: A pass over a cluster keeps crashing. Run `hpc-warden doctor`.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt WorkDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      AlarmActions: [!Ref Topic]

  RuleDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: TopicPolicy
    Properties:
      AlarmName: !Sub ${AWS::StackName}-rule-dead-letters
      AlarmDescription: A rule cannot reach its queue or function. Run `hpc-warden doctor`.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt RuleDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      AlarmActions: [!Ref Topic]

  ForwardingDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: TopicPolicy
    Properties:
      AlarmName: !Sub ${AWS::StackName}-forwarding-dead-letters
      AlarmDescription: This account's events cannot reach the bus. Run `hpc-warden doctor`.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt Home.Outputs.ForwardingDeadLettersName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      AlarmActions: [!Ref Topic]

  # These two take silence for failure. Without a warm-up, that includes the time before the stack existed.
  OverdueAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: [SweepSchedule, TopicPolicy]
    Properties:
      AlarmName: !Sub ${AWS::StackName}-overdue
      AlarmDescription: Clusters are not being read. The sweep has stopped, or the reconciler is failing or behind.
      Namespace: hpc-warden
      MetricName: OverdueClusters
      Dimensions: [{Name: service, Value: !Ref AWS::StackName}]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 3
      TreatMissingData: breaching
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 15}
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      AlarmActions: [!Ref Topic]

  NotifierAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: [NotifierSchedule, TopicPolicy]
    Properties:
      AlarmName: !Sub ${AWS::StackName}-notifier
      AlarmDescription: Messages about clusters are not going out. The notifier has stopped or keeps failing.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Notifier}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      TreatMissingData: breaching
      WarmUpConfiguration: {WarmUpPeriodDurationInMinutes: 15}
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      AlarmActions: [!Ref Topic]

  ComplianceAlarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn: TopicPolicy
    Properties:
      AlarmName: !Sub ${AWS::StackName}-compliance
      AlarmDescription: The daily report or its digest failed.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Compliance}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      TreatMissingData: notBreaching
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      AlarmActions: [!Ref Topic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Ref AWS::StackName
      DashboardBody: !Sub |
        {"start": "-P1D", "widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Open findings", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
              ["hpc-warden", "CriticalFindings", "service", "${AWS::StackName}"],
              ["hpc-warden", "WarningFindings", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Changes", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["hpc-warden", "ChangesApplied", "service", "${AWS::StackName}"],
              ["hpc-warden", "ChangesFailed", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Nodes tagged at launch", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["hpc-warden", "NodesTagged", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Clusters out of sight", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
              ["hpc-warden", "UnreadClusters", "service", "${AWS::StackName}"],
              ["hpc-warden", "OverdueClusters", "service", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Oldest waiting message (s)", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${NodeQueue.QueueName}"],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${EventQueue.QueueName}"],
              ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${WorkQueue.QueueName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Function errors", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["AWS/Lambda", "Errors", "FunctionName", "${Tagger}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${Intake}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${Sweep}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${Reconciler}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${Notifier}"],
              ["AWS/Lambda", "Errors", "FunctionName", "${Compliance}"]]}},
          {"type": "alarm", "width": 24, "height": 3, "properties": {"title": "Own health", "alarms": [
            "${NodeDeadLettersAlarm.Arn}", "${EventDeadLettersAlarm.Arn}", "${WorkDeadLettersAlarm.Arn}",
            "${RuleDeadLettersAlarm.Arn}", "${ForwardingDeadLettersAlarm.Arn}",
            "${OverdueAlarm.Arn}", "${NotifierAlarm.Arn}", "${ComplianceAlarm.Arn}"]}}
        ]}

Outputs:
  Table:
    Description: Findings and the journal
    Value: !Ref Table
  WorkQueue:
    Description: Passes that are waiting
    Value: !Ref WorkQueue
  Topic:
    Description: Messages for people, and alarms
    Value: !Ref Topic
  ChatTopic:
    Description: The same messages for Amazon Q Developer in Slack or Teams
    Value: !Ref ChatTopic
  RouteTopic:
    Description: Carries the messages for the email addresses of the policy's routes
    Value: !Ref RouteTopic
  Bucket:
    Description: Daily reports, under reports/
    Value: !Ref Bucket
  EventBus:
    Description: Where spokes send their events
    Value: !Ref EventBus
  Dashboard:
    Description: The CloudWatch dashboard's name
    Value: !Ref Dashboard
  NodeDeadLetters:
    Description: Launches that the tagger could not handle
    Value: !Ref NodeDeadLetters
  EventDeadLetters:
    Description: Events that intake could not handle
    Value: !Ref EventDeadLetters
  WorkDeadLetters:
    Description: Passes that kept crashing
    Value: !Ref WorkDeadLetters
  RuleDeadLetters:
    Description: Events that could not be put in a queue, and schedules that could not start their function
    Value: !Ref RuleDeadLetters
  ForwardingDeadLetters:
    Description: This account's events that could not be sent to the bus
    Value: !GetAtt Home.Outputs.ForwardingDeadLetters
