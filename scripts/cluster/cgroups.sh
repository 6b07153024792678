# shellcheck shell=bash
# Gives each host cgroups of its own, under cgroup v1 or v2, and shows them to a node as the whole tree.

CGROUPS=/sys/fs/cgroup

has_cgroup_v2() { [[ -e $CGROUPS/cgroup.controllers ]]; }

# Offers all of a v2 cgroup's controllers to its children.
delegate_controllers() { sed -E 's/[^ ]+/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control"; }

# Prints "CONTROLLERS FOLDER PATH" for each mounted hierarchy of a v1 machine; PATH is this process's cgroup.
v1_hierarchies() {
  local controllers path folder
  while IFS=: read -r _ controllers path; do
    folder=${controllers#name=}
    echo "${controllers:-unified} $CGROUPS/${folder:-unified} ${path%/}"
  done </proc/self/cgroup | while read -r controllers folder path; do
    [[ ! -d $folder ]] || echo "$controllers $folder $path"
  done
}

# create_cgroups HOST: creates them, and lists their folders in the host's file `cgroups`.
create_cgroups() {
  local list=$STATE/$1/cgroups name controllers folder path
  name=muster-$(sha256sum <<<"$STATE" | cut -c-8)-$1
  if has_cgroup_v2; then
    # A v2 cgroup that holds processes, as the caller's does, cannot pass controllers on. Only the root can.
    delegate_controllers $CGROUPS
    echo "$CGROUPS/$name" >"$list"
    mkdir -p "$CGROUPS/$name"
    return
  fi
  # Under the caller's own cgroups, the caller's limits bind the pods too.
  while read -r controllers folder path; do
    echo "$folder$path/$name" >>"$list"
    mkdir -p "$folder$path/$name"
    if [[ $controllers == *cpuset* ]]; then
      cat "$folder$path/cpuset.cpus" >"$folder$path/$name/cpuset.cpus"
      cat "$folder$path/cpuset.mems" >"$folder$path/$name/cpuset.mems"
    fi
  done < <(v1_hierarchies)
}

join_cgroups() {
  local folder
  while read -r folder; do echo $BASHPID >"$folder/cgroup.procs"; done <"$STATE/$1/cgroups"
}

remove_cgroups() {
  local list=$STATE/$1/cgroups folder
  [[ -e $list ]] || return 0
  while read -r folder; do
    [[ ! -d $folder ]] || await "$folder to empty" find "$folder" -depth -type d -delete
  done <"$list"
  rm "$list"
}

# Inside a node: replaces /sys with a read-only view of the node's own, where its cgroups are the root.
mount_node_sys() {
  local hierarchies='' controllers folder controller
  has_cgroup_v2 || hierarchies=$(v1_hierarchies)
  mount -t sysfs -o ro sysfs /sys
  if [[ -z $hierarchies ]]; then
    mount -t cgroup2 cgroup2 $CGROUPS
    # The node's root must hold no process before it can pass controllers on to pods.
    mkdir $CGROUPS/init
    echo $$ >$CGROUPS/init/cgroup.procs
    await "the node's root cgroup to empty" delegate_controllers $CGROUPS
    return
  fi
  mount -t tmpfs tmpfs $CGROUPS
  while read -r controllers folder _; do
    mkdir "$folder"
    case $controllers in
      unified) mount -t cgroup2 cgroup2 "$folder" ;;
      name=*) mount -t cgroup -o "none,$controllers" cgroup "$folder" ;;
      *) mount -t cgroup -o "$controllers" cgroup "$folder" ;;
    esac
    if [[ $controllers == *,* ]]; then
      for controller in ${controllers//,/ }; do ln -s "$folder" "$CGROUPS/$controller"; done
    fi
  done <<<"$hierarchies"
}
