//! The `ipaddr` family of filters from ansible.utils. An input that is not an address gives false.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result, bail};
use ipnet::IpNet;
use muster_values::Value;

use crate::call::{Builtin, Call, builtin};
use crate::operators::overflow;

const FALSE: Value = Value::Bool(false);

pub(crate) const FILTERS: &[Builtin] = &[
    builtin("ipaddr", "query", |call| filter(call, None)),
    builtin("ipv4", "query", |call| filter(call, Some(32))),
    builtin("ipv6", "query", |call| filter(call, Some(128))),
    builtin("ipwrap", "", |call| {
        Ok(call
            .input
            .as_list()
            .map_or_else(|| wrap(&call.input), |items| items.iter().map(wrap).collect()))
    }),
    builtin("previous_nth_usable", "offset", |call| usable_at(call, -1)),
    builtin("network_in_usable", "test", |call| {
        let outer = parse(&call.input).and_then(usable);
        let inner = parse(call.required("test")?);
        Ok(outer
            .zip(inner)
            .is_some_and(|((first, last), inner)| {
                first <= inner.network() && inner.broadcast() <= last
            })
            .into())
    }),
    builtin("cidr_merge", "", |call| {
        let nets = call
            .items()?
            .iter()
            .map(|item| parse(item).context("expected networks"))
            .collect::<Result<Vec<_>>>()?;
        Ok(IpNet::aggregate(&nets).into_iter().map(text).collect())
    }),
    builtin("ipmath", "amount", add),
    builtin("ipsubnet", "query index", subnet),
    builtin("nthhost", "query", nth_host),
    builtin("next_nth_usable", "offset", |call| usable_at(call, 1)),
    builtin("network_in_network", "test", |call| is_in(call.required("test")?, &call.input)),
];

/// Parses an address with an optional prefix length or netmask. The address may also be written as
/// a number.
fn parse(value: &Value) -> Option<IpNet> {
    let text = if matches!(value, Value::Int(_)) { &value.to_string() } else { value.as_str()? };
    let (address, prefix) =
        text.split_once('/').map_or((text, None), |(address, prefix)| (address, Some(prefix)));
    let address = match address.parse::<u128>() {
        Ok(number) => u32::try_from(number)
            .map_or(Ipv6Addr::from(number).into(), |number| Ipv4Addr::from(number).into()),
        Err(_) => address.parse::<IpAddr>().ok()?,
    };
    match prefix.map(|prefix| (prefix.parse(), prefix.parse())) {
        None => Some(address.into()),
        Some((Ok(length), _)) => IpNet::new(address, length).ok(),
        Some((_, mask)) => IpNet::with_netmask(address, mask.ok()?).ok(),
    }
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn shifted(address: IpAddr, by: i128) -> Option<IpAddr> {
    let number = number(address).checked_add_signed(by)?;
    Some(if address.is_ipv4() {
        Ipv4Addr::from_bits(number.try_into().ok()?).into()
    } else {
        Ipv6Addr::from_bits(number).into()
    })
}

fn host_bits(net: IpNet) -> u8 {
    net.max_prefix_len() - net.prefix_len()
}

/// The address at `index`, counted from the end if it is negative.
fn nth(net: IpNet, index: i64) -> Option<IpAddr> {
    let found = if index < 0 {
        shifted(net.broadcast(), i128::from(index) + 1)
    } else {
        shifted(net.network(), index.into())
    };
    found.filter(|address| net.contains(address))
}

/// The first and last addresses that hosts can use. In a /31 those are its only two addresses.
fn usable(net: IpNet) -> Option<(IpAddr, IpAddr)> {
    match host_bits(net) {
        0 => None,
        1 => Some((net.network(), net.broadcast())),
        _ => nth(net, 1).zip(nth(net, -2)),
    }
}

fn text(value: impl ToString) -> Value {
    value.to_string().into()
}

fn power_of_two(exponent: u8) -> Result<i64> {
    2_i64.checked_pow(exponent.into()).ok_or_else(overflow)
}

pub(crate) fn is_family(call: &Call<'_>, bits: Option<u8>) -> Result<Value> {
    let net = parse(&call.input).filter(|net| net.addr() == net.network());
    Ok(net.is_some_and(|net| bits.is_none_or(|bits| bits == net.max_prefix_len())).into())
}

pub(crate) fn is_in(inner: &Value, outer: &Value) -> Result<Value> {
    Ok(parse(outer).zip(parse(inner)).is_some_and(|(outer, inner)| outer.contains(&inner)).into())
}

/// Whether the address is in a private or reserved range.
fn is_private(address: IpAddr) -> bool {
    const RANGES: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 \
        172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 \
        203.0.113.0/24 240.0.0.0/4 ::/127 2001::/23 2001:db8::/32 fc00::/7 fe80::/10";
    RANGES
        .split(' ')
        .filter_map(|range| range.parse::<IpNet>().ok())
        .any(|range| range.contains(&address))
}

fn reverse_name(address: IpAddr) -> String {
    match address {
        IpAddr::V4(address) => {
            address.octets().iter().rev().map(|octet| format!("{octet}.")).collect::<String>()
                + "in-addr.arpa."
        }
        IpAddr::V6(address) => {
            hex::encode(address.octets())
                .chars()
                .rev()
                .flat_map(|digit| [digit, '.'])
                .collect::<String>()
                + "ip6.arpa."
        }
    }
}

/// The `ipaddr`, `ipv4` and `ipv6` filters. For a list, it queries each item and keeps the results
/// that are true.
fn filter(call: &Call<'_>, bits: Option<u8>) -> Result<Value> {
    let query = call.string_or("query", "")?;
    let query_value = |value: &Value| match parse(value.defined()?)
        .filter(|net| bits.is_none_or(|bits| bits == net.max_prefix_len()))
    {
        Some(net) => Ok(run_query(value, net, &query)?.unwrap_or(Value::Null)),
        None => Ok(FALSE),
    };
    match call.input.as_list() {
        Some(items) => items
            .iter()
            .map(query_value)
            .filter(|result: &Result<Value>| {
                result.as_ref().is_ok_and(Value::is_true) || result.is_err()
            })
            .collect(),
        None => query_value(&call.input),
    }
}

fn run_query(value: &Value, net: IpNet, query: &str) -> Result<Option<Value>> {
    let address = net.addr();
    let bits = host_bits(net);
    let has_prefix = value.as_str().is_some_and(|text| text.contains('/'));
    let is_host = bits <= 1 || address != net.network();
    let only_if = |condition: bool| condition.then(|| value.clone());
    Ok(match query {
        "" => Some(if has_prefix { text(net) } else { text(address) }),
        "address" | "ip" => (is_host || address.is_ipv6()).then(|| text(address)),
        "host" => is_host.then(|| text(net)),
        "address/prefix" | "host/prefix" | "ip/prefix" | "gateway" => {
            Some(if bits <= 1 || (is_host && address != net.broadcast()) {
                text(net)
            } else {
                FALSE
            })
        }
        "net" => (bits > 0 && address == net.network()).then(|| text(net)),
        "cidr" => Some(text(net)),
        "subnet" | "network/prefix" => Some(text(net.trunc())),
        "network" | "network_id" => Some(text(net.network())),
        "netmask" => Some(text(net.netmask())),
        "hostmask" | "wildcard" => Some(text(net.hostmask())),
        "broadcast" => (bits > 1).then(|| text(net.broadcast())),
        "prefix" => Some(Value::Int(net.prefix_len().into())),
        "size" => Some(power_of_two(bits)?.into()),
        "size_usable" => Some((power_of_two(bits)? - [1, 0, 2][usize::from(bits.min(2))]).into()),
        "first_usable" => usable(net).map(|(first, _)| text(first)),
        "last_usable" => usable(net).map(|(_, last)| text(last)),
        "range_usable" => usable(net).map(|(first, last)| format!("{first}-{last}").into()),
        "version" => Some(Value::Int(if address.is_ipv4() { 4 } else { 6 })),
        "bool" => Some(true.into()),
        "wrap" => Some(wrap(value)),
        "loopback" | "lo" => only_if(address.is_loopback()),
        "private" => only_if(is_private(address)),
        "public" => only_if(!is_private(address) && !address.is_multicast()),
        "unicast" => only_if(!address.is_multicast()),
        "link-local" => only_if(
            ["169.254.0.0/16", "fe80::/10"]
                .iter()
                .any(|range| range.parse::<IpNet>().is_ok_and(|range| range.contains(&address))),
        ),
        "revdns" => Some(reverse_name(address).into()),
        "int" if bits == 0 => {
            Some(i64::try_from(number(address)).map_or_else(|_| text(number(address)), Value::Int))
        }
        "int" => Some(format!("{}/{}", number(address), net.prefix_len()).into()),
        "type" => Some(if is_host { "address" } else { "network" }.into()),
        "ip_netmask" => Some(format!("{address} {}", net.netmask()).into()),
        "network_netmask" => Some(format!("{} {}", net.network(), net.netmask()).into()),
        "network_wildcard" => Some(format!("{} {}", net.network(), net.hostmask()).into()),
        "next_usable" | "previous_usable" => {
            shifted(address, if query == "next_usable" { 1 } else { -1 })
                .filter(|found| {
                    usable(net).is_some_and(|(first, last)| (first..=last).contains(found))
                })
                .map(text)
        }
        "v4" | "ipv4" => only_if(address.is_ipv4()),
        "v6" | "ipv6" => only_if(address.is_ipv6()),
        "multicast" => only_if(address.is_multicast()),
        _ => match (query.parse(), parse(&query.into())) {
            (Ok(_), _) if bits == 0 => Some(if has_prefix { text(net) } else { text(address) }),
            (Ok(index), _) => Some(
                nth(net, index)
                    .map_or(FALSE, |found| format!("{found}/{}", net.prefix_len()).into()),
            ),
            (_, Some(outer)) => only_if(outer.contains(&net)),
            _ => bail!("the query {query} is not supported"),
        },
    })
}

/// Puts brackets around an IPv6 address, as a URL needs.
fn wrap(value: &Value) -> Value {
    match (parse(value), value.as_str()) {
        (Some(IpNet::V6(net)), Some(text)) if text.contains('/') => {
            format!("[{}]/{}", net.addr(), net.prefix_len()).into()
        }
        (Some(IpNet::V6(net)), _) => format!("[{}]", net.addr()).into(),
        _ => value.clone(),
    }
}

fn add(call: &Call<'_>) -> Result<Value> {
    let net = parse(&call.input).context("expected an IP address")?;
    let amount = call.integer("amount")?.context("the argument amount is missing")?;
    shifted(net.addr(), amount.into()).map(text).context("the result is not an address")
}

fn nth_host(call: &Call<'_>) -> Result<Value> {
    let found =
        parse(&call.input).zip(call.integer("query")?).and_then(|(net, index)| nth(net, index));
    Ok(found.map_or(FALSE, text))
}

fn usable_at(call: &Call<'_>, direction: i128) -> Result<Value> {
    let Some(net) = parse(&call.input) else { return Ok(FALSE) };
    let offset = call.integer("offset")?.context("the argument offset is missing")?;
    let found = shifted(net.addr(), direction * i128::from(offset));
    Ok(found
        .filter(|found| usable(net).is_some_and(|(first, last)| (first..=last).contains(found)))
        .map_or(Value::Null, text))
}

/// The `ipsubnet` filter. For a network, it returns the number of subnets with the given prefix
/// length, or the subnet at `index`. For an address, it returns the enclosing network with that
/// prefix length.
fn subnet(call: &Call<'_>) -> Result<Value> {
    let Some(net) = parse(&call.input) else { return Ok(FALSE) };
    let Some(length) = call.integer("query")? else { return Ok(text(net.trunc())) };
    let subnet_net =
        u8::try_from(length).ok().and_then(|length| IpNet::new(net.addr(), length).ok());
    let subnet_net = subnet_net.context("the prefix length does not fit the address")?;
    let index = call.integer("index")?;
    if host_bits(net) == 0 && index.is_none() {
        return Ok(text(subnet_net.trunc()));
    }
    let extra_bits = subnet_net
        .prefix_len()
        .checked_sub(net.prefix_len())
        .context("the subnet is larger than the network")?;
    let Some(index) = index else { return Ok(text(power_of_two(extra_bits)?)) };
    let offset = 2_i128
        .checked_pow(host_bits(subnet_net).into())
        .and_then(|size| size.checked_mul(index.into()));
    let start = offset.and_then(|offset| {
        if index < 0 {
            shifted(net.broadcast(), offset + 1)
        } else {
            shifted(net.network(), offset)
        }
    });
    Ok(start
        .filter(|start| net.contains(start))
        .map_or(FALSE, |start| format!("{start}/{length}").into()))
}
