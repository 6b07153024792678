# shellcheck shell=bash
# The cluster's certificate authority, and a certificate and kubeconfig for each of its parts.

# Not genpkey: the API server cannot take a public key from an elliptic key in PKCS #8.
new_key() { openssl ecparam -name prime256v1 -genkey -noout -out "$PKI/$1.key"; }

# issue_credentials NAME SUBJECT [ALTERNATIVE_NAMES]: writes NAME.key, NAME.crt and NAME.kubeconfig.
issue_credentials() {
  new_key "$1"
  openssl req -x509 -config /dev/null -days 365 -key "$PKI/$1.key" -subj "$2" -out "$PKI/$1.crt" \
    -CA "$PKI/ca.crt" -CAkey "$PKI/ca.key" \
    -addext extendedKeyUsage=serverAuth,clientAuth ${3:+-addext "subjectAltName=$3"}
  cat >"$PKI/$1.kubeconfig" <<EOF
apiVersion: v1
kind: Config
current-context: local
contexts:
  - name: local
    context: {cluster: local, user: $1}
clusters:
  - name: local
    cluster:
      server: https://$CONTROL_PLANE_ADDRESS:6443
      certificate-authority-data: $(base64 --wrap 0 "$PKI/ca.crt")
users:
  - name: $1
    user:
      client-certificate-data: $(base64 --wrap 0 "$PKI/$1.crt")
      client-key-data: $(base64 --wrap 0 "$PKI/$1.key")
EOF
  chmod 600 "$PKI/$1.kubeconfig"
}

create_credentials() {
  local names=IP:$CONTROL_PLANE_ADDRESS,IP:$API_SERVICE_ADDRESS suffix
  for suffix in '' .default .default.svc .default.svc.cluster.local; do names+=,DNS:kubernetes$suffix; done

  mkdir "$PKI"
  new_key ca
  openssl req -x509 -config /dev/null -days 365 -key "$PKI/ca.key" -subj /CN=muster-local-cluster -out "$PKI/ca.crt" \
    -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
  new_key service-accounts
  issue_credentials apiserver /CN=kube-apiserver "$names"
  issue_credentials admin /O=system:masters/CN=admin
  issue_credentials controller-manager /CN=system:kube-controller-manager
  issue_credentials scheduler /CN=system:kube-scheduler
  issue_credentials proxy /CN=system:kube-proxy
}
