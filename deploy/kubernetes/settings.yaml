# Point these at your NATS and bucket. Credentials go in a Secret named `jetmill`; see docs/how-to/containers.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: jetmill
data:
  JETMILL_NATS: nats://nats:4222
  JETMILL_STORE: s3://my-bucket/jetmill
  JETMILL_LOG_FORMAT: json
  AWS_REGION: us-east-1
