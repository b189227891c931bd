<?xml version="1.0" encoding="UTF-8"?>
<!-- The mode "plain" copies a tree without namespaces, so that one set of paths serves all versions of a format. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:template match="*" mode="plain">
    <xsl:element name="{local-name()}">
      <xsl:copy-of select="@*"/>
      <xsl:apply-templates mode="plain"/>
    </xsl:element>
  </xsl:template>
</xsl:stylesheet>
