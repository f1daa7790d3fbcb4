//! EC2's query API, as far as the inventory plugin `amazon.aws.aws_ec2` uses it.

use super::{Answer, Request, Service};

const PAGE_SIZE: usize = 2;

/// Lists `count` instances, two to a page. It refuses the page that starts at `refused`.
pub fn start(count: usize, refused: Option<usize>) -> Service {
    Service::start(move |request| answer(request, count, refused))
}

fn answer(request: &Request, count: usize, refused: Option<usize>) -> Answer {
    let first = request.field("NextToken").map_or(0, |token| token.parse().unwrap());
    if request.field("Action").as_deref() != Some("DescribeInstances") || refused == Some(first) {
        let error = "<Error><Code>RequestExpired</Code><Message>too late</Message></Error>";
        return (400, format!("<Response><Errors>{error}</Errors></Response>").into());
    }
    let end = count.min(first + PAGE_SIZE);
    let reservations: String = (first..end).map(reservation).collect();
    let next = if end < count { format!("<nextToken>{end}</nextToken>") } else { String::new() };
    let content = format!("<reservationSet>{reservations}</reservationSet>{next}");
    (200, format!("<DescribeInstancesResponse>{content}</DescribeInstancesResponse>").into())
}

fn reservation(number: usize) -> String {
    let role = if number == 0 { "kube_control_plane" } else { "kube_node" };
    let tag = |key, value| format!("<item><key>{key}</key><value>{value}</value></item>");
    let tags = tag("Name", format!("node{number}"))
        + &tag("Role", role.into())
        + &tag("Note", "{{ 1 + 1 }}".into());
    format!(
        "<item><reservationId>r-{number}</reservationId><ownerId>1</ownerId><instancesSet><item>
           <instanceId>i-{number}</instanceId>
           <instanceState><code>16</code><name>running</name></instanceState>
           <privateIpAddress>192.0.2.{number}</privateIpAddress>
           <launchTime>2020-01-02T03:04:05.000Z</launchTime>
           <placement><availabilityZone>eu-west-1a</availabilityZone></placement>
           <tagSet>{tags}</tagSet>
         </item></instancesSet></item>"
    )
}
