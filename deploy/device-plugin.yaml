# Gives every Linux node simulated NPUs, as the resource npuc.sim/npu, and labels it so.
# It needs Kubernetes 1.32 or later, for the policy at the end.
apiVersion: v1
kind: Namespace
metadata:
  name: npuc-system
  labels:
    pod-security.kubernetes.io/enforce: privileged  # The kubelet's sockets are a host path.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: npuc-device-plugin
  namespace: npuc-system
data:
  cards: "warboy*1"
  config.yaml: |
    defaultPe: Fusion
    interval: 10
    disabledDevices: []
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: npuc-labeller
  namespace: npuc-system
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: npuc-labeller
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: npuc-labeller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: npuc-labeller
subjects:
  - kind: ServiceAccount
    name: npuc-labeller
    namespace: npuc-system
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: npuc-device-plugin
  namespace: npuc-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: npuc-device-plugin
  template:
    metadata:
      labels:
        app.kubernetes.io/name: npuc-device-plugin
    spec:
      serviceAccountName: npuc-labeller
      automountServiceAccountToken: false  # Only the labeller gets a token, below.
      priorityClassName: system-node-critical
      tolerations:
        - {key: npuc.sim/npu, operator: Exists, effect: NoSchedule}
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: label-node
          image: localhost/npuc:0.1.0
          args: [k8s, label-node]
          env: &environment
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NPUC_CARDS
              valueFrom:
                configMapKeyRef:
                  name: npuc-device-plugin
                  key: cards
          resources: &resources
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
      containers:
        - name: device-plugin
          image: localhost/npuc:0.1.0
          args: [k8s, device-plugin, --config-file, /etc/npuc/config.yaml]
          env: *environment
          resources: *resources
          securityContext:
            runAsUser: 0  # The kubelet's folder belongs to root.
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: plugins
              mountPath: /var/lib/kubelet/device-plugins
            - name: config
              mountPath: /etc/npuc
              readOnly: true
      volumes:
        - name: plugins
          hostPath:
            path: /var/lib/kubelet/device-plugins
            type: Directory
        - name: config
          configMap:
            name: npuc-device-plugin
        - name: token
          projected:
            sources:
              - serviceAccountToken:
                  path: token
                  expirationSeconds: 600
              - configMap:
                  name: kube-root-ca.crt
---
# RBAC can only allow patching every part of every node. This narrows that down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: npuc-labeller
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    - name: the-labeller
      expression: request.userInfo.username == 'system:serviceaccount:npuc-system:npuc-labeller'
  variables:
    - name: ours
      expression: "'^(npuc[.]sim|beta[.]furiosa[.]ai)/'"
    - name: after
      expression: object.metadata.?labels.orValue({})
    - name: before
      expression: oldObject.metadata.?labels.orValue({})
  validations:
    - message: the labeller may change only the node that it runs on
      expression: >-
        object.metadata.name in
        request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - message: the labeller may change only the labels of NPUs
      expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.before.all(k, k.matches(variables.ours) || k in variables.after) &&
        variables.after.all(k, k.matches(variables.ours) ||
          (k in variables.before && variables.before[k] == variables.after[k]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: npuc-labeller
spec:
  policyName: npuc-labeller
  validationActions: [Deny]
