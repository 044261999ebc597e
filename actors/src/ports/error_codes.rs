//! What AWS's error codes mean, whether they stand at the top of a reply or inside that of a fleet.

use fleetwright_engine::offerings::capacity_error::CapacityError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The call had no effect, and may work if it is made again.
    Passing,
    NoCapacity,
    /// The account has used up a limit.
    Quota,
    Denied,
    /// The call will be refused for as long as it, or what it names, stays as it is.
    WrongRequest,
    /// The call may have had its effect.
    OutcomeUnknown,
}

impl ErrorKind {
    pub fn is_worth_repeating(self) -> bool {
        matches!(self, Self::Passing | Self::OutcomeUnknown)
    }
}

/// What an error is about, where that decides what is done next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// Offerings, which can be avoided.
    Offerings(CapacityError),
    /// A launch template that EC2 does not have, or not yet.
    Template,
    /// An instance profile that EC2 does not know, or not yet.
    Profile,
    /// Something that a node class states, whatever the instance type.
    Class,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Meaning {
    pub kind: ErrorKind,
    pub subject: Subject,
}

struct Row {
    /// A final `*` stands for any ending.
    code: &'static str,
    /// What the message must hold, in lower case.
    words: &'static str,
    meaning: Meaning,
}

const fn row(code: &'static str, words: &'static str, kind: ErrorKind, subject: Subject) -> Row {
    Row { code, words, meaning: Meaning { kind, subject } }
}

/// The first row that matches counts. Each ends with its source:
///
/// - EC2: <https://docs.aws.amazon.com/AWSEC2/latest/APIReference/errors-overview.html>
/// - IAM, STS: the errors in those services' API references
/// - SDK: the codes that the AWS SDK for Rust retries, in the crate aws-runtime
/// - Karpenter: `pkg/errors` of aws/karpenter-provider-aws v1.14.1, or the report there with this number
#[rustfmt::skip]
const TABLE: &[Row] = {
    use CapacityError as Lack;
    use ErrorKind::*;
    use Subject::*;
    &[
        row("RequestLimitExceeded", "", Passing, Other), // EC2; inside a reply, Karpenter 8923
        row("Throttling", "", Passing, Other), // SDK
        row("ThrottlingException", "", Passing, Other), // SDK
        row("ThrottledException", "", Passing, Other), // SDK
        row("EC2ThrottledException", "", Passing, Other), // SDK
        row("RequestThrottled", "", Passing, Other), // SDK
        row("RequestThrottledException", "", Passing, Other), // SDK
        row("TooManyRequestsException", "", Passing, Other), // SDK
        row("PriorRequestNotComplete", "", Passing, Other), // SDK
        row("ConcurrentModification", "", Passing, Other), // IAM
        row("EntityTemporarilyUnmodifiable", "", Passing, Other), // IAM
        // Credentials that are renewed, or that AWS has yet to spread.
        row("ExpiredToken", "", Passing, Other), // STS
        row("ExpiredTokenException", "", Passing, Other), // STS
        row("RequestExpired", "", Passing, Other), // EC2
        row("AuthFailure", "not authorized for images", Denied, Class), // Karpenter
        row("AuthFailure", "", Passing, Other), // EC2
        row("InvalidClientTokenId", "", Passing, Other), // EC2
        // The launcher makes the template anew, and IAM is slow to spread a profile.
        row("InvalidLaunchTemplateName.NotFoundException", "", Passing, Template), // EC2
        row("InvalidLaunchTemplateId.*", "", Passing, Template), // EC2
        row("InvalidParameterValue", "iaminstanceprofile.name is invalid", Passing, Profile), // Karpenter
        row("InvalidParameterValue", "invalid iam instance profile", Passing, Profile), // Karpenter
        row("InvalidParameterValue", "has no associated iam roles", Passing, Profile), // hashicorp/terraform 4306

        row("InsufficientInstanceCapacity", "spread placement group", NoCapacity, Offerings(Lack::Placement)), // Karpenter
        row("UnfulfillableCapacity", "spread placement group", NoCapacity, Offerings(Lack::Placement)), // Karpenter
        row("InsufficientInstanceCapacity", "", NoCapacity, Offerings(Lack::Offering)), // EC2
        row("InsufficientHostCapacity", "", NoCapacity, Offerings(Lack::Offering)), // EC2
        row("UnfulfillableCapacity", "", NoCapacity, Offerings(Lack::Offering)), // EC2
        row("Unsupported", "", NoCapacity, Offerings(Lack::Offering)), // EC2
        row("InvalidFleetConfiguration", "", NoCapacity, Offerings(Lack::Offering)), // Karpenter 2243
        row("SpotMaxPriceTooLow", "", NoCapacity, Offerings(Lack::Offering)), // EC2
        row("ReservationCapacityExceeded", "", NoCapacity, Offerings(Lack::Offering)), // EC2
        row("InsufficientFreeAddressesInSubnet", "", NoCapacity, Offerings(Lack::Subnet)), // EC2

        row("VcpuLimitExceeded", "", Quota, Offerings(Lack::Quota)), // EC2
        row("InstanceLimitExceeded", "", Quota, Offerings(Lack::Quota)), // EC2
        row("MaxSpotInstanceCountExceeded", "", Quota, Offerings(Lack::Quota)), // EC2
        row("MaxFleetCountExceeded", "", Quota, Offerings(Lack::Quota)), // Karpenter
        row("VolumeLimitExceeded", "", Quota, Other), // EC2
        row("MaxIOPSLimitExceeded", "", Quota, Other), // EC2
        row("NetworkInterfaceLimitExceeded", "", Quota, Other), // EC2
        row("LimitExceeded", "", Quota, Other), // IAM

        row("AuthFailure.ServiceLinkedRoleCreationNotPermitted", "", Denied, Offerings(Lack::AllSpot)), // Karpenter
        row("UnauthorizedOperation", "", Denied, Other), // EC2
        row("AccessDenied", "", Denied, Other), // IAM
        row("AccessDeniedException", "", Denied, Other), // IAM
        row("Blocked", "", Denied, Other), // EC2
        row("OptInRequired", "", Denied, Other), // EC2
        row("PendingVerification", "", Denied, Other), // EC2

        row("InvalidAMIID.*", "", WrongRequest, Class), // EC2
        row("InvalidBlockDeviceMapping", "", WrongRequest, Class), // EC2
        row("InvalidGroup.NotFound", "", WrongRequest, Class), // EC2
        row("InvalidSnapshot.NotFound", "", WrongRequest, Class), // EC2
        row("InvalidSubnetID.NotFound", "", WrongRequest, Class), // EC2
        row("InvalidUserData.Malformed", "", WrongRequest, Class), // Karpenter
        row("TagLimitExceeded", "", WrongRequest, Class), // EC2
        row("InvalidParameter*", "belong to different networks", WrongRequest, Class), // Karpenter
        row("InvalidParameter*", "", WrongRequest, Other), // EC2
        row("IdempotentParameterMismatch", "", WrongRequest, Other), // EC2
        row("InvalidInput", "", WrongRequest, Other), // Karpenter 5776

        row("InternalError", "", OutcomeUnknown, Other), // EC2
        row("InternalFailure", "", OutcomeUnknown, Other), // EC2
        row("ServerInternal", "", OutcomeUnknown, Other), // EC2
        row("ServiceUnavailable", "", OutcomeUnknown, Other), // EC2
        row("Unavailable", "", OutcomeUnknown, Other), // EC2
        row("ServiceFailure", "", OutcomeUnknown, Other), // IAM
        row("RequestTimeout", "", OutcomeUnknown, Other), // SDK
        row("RequestTimeoutException", "", OutcomeUnknown, Other), // SDK
    ]
};

impl Meaning {
    /// `None` for a code that the table lacks.
    pub fn listed(code: &str, message: &str) -> Option<Self> {
        let message = message.to_lowercase();
        let has_code = |row: &Row| row.code.strip_suffix('*').map_or(row.code == code, |start| code.starts_with(start));
        TABLE.iter().find(|row| has_code(row) && message.contains(row.words)).map(|row| row.meaning)
    }

    /// A code that is not listed counts as a wrong request.
    pub fn of(code: &str, message: &str) -> Self {
        Self::listed(code, message).unwrap_or(Self { kind: ErrorKind::WrongRequest, subject: Subject::Other })
    }

    pub fn capacity_error(self) -> Option<CapacityError> {
        if let Subject::Offerings(error) = self.subject { Some(error) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_row_hides_a_later_one() {
        for row in TABLE {
            assert_eq!(Meaning::of(&row.code.replace('*', "Any"), row.words), row.meaning, "{}", row.code);
        }
    }

    #[test]
    fn one_code_has_several_meanings_by_its_message() {
        let unknown = "Value (a) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name";
        for (code, message, kind, subject) in [
            ("InvalidParameterValue", unknown, ErrorKind::Passing, Subject::Profile),
            ("InvalidParameterValue", "Profile a has no associated IAM Roles", ErrorKind::Passing, Subject::Profile),
            ("InvalidParameterValue", "The architecture differs", ErrorKind::WrongRequest, Subject::Other),
            ("InvalidLaunchTemplateId.VersionNotFound", "", ErrorKind::Passing, Subject::Template),
            ("AuthFailure.Other", "", ErrorKind::WrongRequest, Subject::Other),
        ] {
            assert_eq!(Meaning::of(code, message), Meaning { kind, subject }, "{message}");
        }
    }
}
