# shellcheck shell=sh
# Replaces a lab host's release files with those of the distribution "$1".
set -eu
cd /etc
rm -f ./*-release debian_version /usr/lib/os-release /usr/bin/lsb_release
# os NAME ID VERSION_ID [LINE...]
os() {
  printf 'NAME="%s"\nID="%s"\nVERSION_ID="%s"\n' "$1" "$2" "$3" >os-release
  shift 3
  printf '%s\n' "$@" >>os-release
}
case $1 in
  alibaba)
    os 'Alibaba Cloud Linux' alinux 3 'VERSION="3 (Soaring Falcon)"'
    echo 'Alibaba Cloud Linux release 3 (Soaring Falcon)' | tee alinux-release >redhat-release ;;
  alpine) os 'Alpine Linux' alpine 3.20.3; echo 3.20.3 >alpine-release ;;
  amazon)
    os 'Amazon Linux' amzn 2023 'VERSION="2023"'
    echo 'Amazon Linux release 2023.5.20240916 (Amazon Linux)' | tee amazon-linux-release >system-release ;;
  arch) os 'Arch Linux' arch '' ; : >arch-release ;;
  centos)
    os 'CentOS Linux' centos 7 'VERSION="7 (Core)"'
    echo 'CentOS Linux release 7.9.2009 (Core)' | tee centos-release >redhat-release ;;
  cloudlinux)
    os CloudLinux cloudlinux 8.9 'VERSION="8.9 (Anatoly Levchenko)"'
    echo 'CloudLinux release 8.9 (Anatoly Levchenko)' >redhat-release ;;
  eurolinux) os EuroLinux eurolinux 9.2; echo 'EuroLinux release 9.2 (Tirana)' | tee el-release >redhat-release ;;
  fedora)
    os 'Fedora Linux' fedora 41 'VERSION="41 (Server Edition)"' 'VERSION_CODENAME=""'
    echo 'Fedora release 41 (Forty One)' | tee fedora-release >redhat-release ;;
  flatcar) os 'Flatcar Container Linux by Kinvolk' flatcar 3975.2.1 VERSION=3975.2.1 ;;
  leap) os 'openSUSE Leap' opensuse-leap 15.6 'VERSION="15.6"' ;;
  manjaro)
    printf 'NAME="Manjaro Linux"\nID=manjaro\nID_LIKE=arch\n' >os-release
    echo 'Manjaro Linux' | tee manjaro-release >arch-release ;;
  mint) os 'Linux Mint' linuxmint 21.3 VERSION_CODENAME=virginia UBUNTU_CODENAME=jammy ;;
  oracle)
    os 'Oracle Linux Server' ol 9.4 'VERSION="9.4"'
    echo 'Oracle Linux Server release 9.4' >oracle-release
    echo 'Red Hat Enterprise Linux release 9.4 (Plow)' >redhat-release ;;
  parrot) os 'Parrot Security' parrot 6.2 VERSION_CODENAME=lory ID_LIKE=debian ;;
  pop) os 'Pop!_OS' pop 22.04 'ID_LIKE="ubuntu debian"' VERSION_CODENAME=jammy ;;
  rhel)
    os 'Red Hat Enterprise Linux' rhel 9.4 'VERSION="9.4 (Plow)"'
    echo 'Red Hat Enterprise Linux release 9.4 (Plow)' >redhat-release ;;
  sid)
    printf 'PRETTY_NAME="Debian GNU/Linux forky/sid"\nNAME="Debian GNU/Linux"\nID=debian\n' >os-release
    echo VERSION_CODENAME=forky >>os-release
    echo forky/sid >debian_version ;;
  sles) os SLES sles 15.5 'VERSION="15-SP5"' 'PRETTY_NAME="SUSE Linux Enterprise Server 15 SP5"' ;;
  stream) os 'CentOS Stream' centos 9; echo 'CentOS Stream release 9' | tee centos-release >redhat-release ;;
  tencent)
    os 'TencentOS Server' tencentos 3.1 'VERSION="3.1 (Final)"'
    echo 'TencentOS Server release 3.1 (Final)' | tee centos-release >redhat-release ;;
  ubuntu)
    os Ubuntu ubuntu 24.04 'VERSION="24.04.1 LTS (Noble Numbat)"' VERSION_CODENAME=noble ID_LIKE=debian
    printf 'DISTRIB_ID=Ubuntu\nDISTRIB_RELEASE=24.04\nDISTRIB_DESCRIPTION="Ubuntu 24.04.1 LTS"\n' >lsb-release
    echo trixie/sid >debian_version ;;
  unknown) os 'Own Linux' own 1.2 'VERSION="1.2, First Try"' ;;
  *) exit 1 ;;
esac
