"""The services of one account and region. Each attribute has botocore's name for the service."""

from ..place import Place
from .batch import Batch
from .ce import CostExplorer
from .cloudformation import CloudFormation
from .cloudtrail import CloudTrail
from .cloudwatch import CloudWatch
from .ec2 import Ec2
from .ecs import Ecs
from .efs import Efs
from .eks import Eks
from .elbv2 import Elbv2
from .fsx import Fsx
from .logs import Logs
from .organizations import Organizations
from .pcs import Pcs
from .pricing import Pricing
from .sagemaker import SageMaker
from .sns import Sns


class Services:
    def __init__(self, place: Place) -> None:
        self.place = place
        self.ec2 = Ec2(place)
        self.pcs = Pcs(place, self.ec2)
        self.cloudformation = CloudFormation(place)
        self.cloudtrail = CloudTrail(place)
        self.logs = Logs(place)
        self.cloudwatch = CloudWatch(place)
        self.ce = CostExplorer(place)
        self.batch = Batch(place)
        self.ecs = Ecs(place)
        self.eks = Eks(place)
        self.efs = Efs(place)
        self.elbv2 = Elbv2(place)
        self.fsx = Fsx(place)
        self.sagemaker = SageMaker(place)
        self.pricing = Pricing(place)
        self.organizations = Organizations(place)
        self.sns = Sns(place)
