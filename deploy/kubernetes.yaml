# The HTTP service as a pod that meets the `restricted` standard. See docs/containers.md.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: bubblet
spec:
  serviceName: bubblet
  replicas: 1 # each replica would keep its own runs; for more hosts, use a pool
  selector:
    matchLabels: {app.kubernetes.io/name: bubblet}
  template:
    metadata:
      labels: {app.kubernetes.io/name: bubblet}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45 # longer than --drain
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch # or each start would open the store to the group
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: bubblet
          image: bubblet # name your own registry's copy here
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --host=0.0.0.0
            - --data=/data/runs
            - --tokens=/tokens/tokens.json
            - --slots=2
            - --memory-budget=2G
          env:
            - {name: XDG_CACHE_HOME, value: /tmp/cache} # for compiler caches
          ports:
            - {name: http, containerPort: 8080}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Memory is sampled, so leave room above the budget: the kernel would kill the whole container.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          startupProbe: # the service audits its host before it listens
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tokens, mountPath: /tokens, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: tokens
          secret: {secretName: bubblet-tokens}
        - name: scratch
          emptyDir: {sizeLimit: 4Gi}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: bubblet
spec:
  selector: {app.kubernetes.io/name: bubblet}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# The service never connects out, so nothing in its pod may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: bubblet
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: bubblet}
  policyTypes: [Egress]
