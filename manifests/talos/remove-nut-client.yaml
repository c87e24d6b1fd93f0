# Apply this only AFTER the node runs an image without the nut-client extension.
# With nut-client installed and unconfigured, the node reboots every 70 minutes.
apiVersion: v1alpha1
kind: ExtensionServiceConfig
name: nut-client
$patch: delete
