<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:tw="urn:triplewire:"
    xmlns:schema="https://schema.org/" xmlns:o="https://shop.example/orders">

  <xsl:template match="o:order">
    <schema:Order rdf:about="">
      <schema:orderNumber><xsl:value-of select="@number"/></schema:orderNumber>
      <schema:seller><xsl:value-of select="../@shop"/></schema:seller>
      <xsl:variable name="placed" select="tw:date-time(o:placed)"/>
      <xsl:if test="$placed">
        <schema:orderDate rdf:datatype="http://www.w3.org/2001/XMLSchema#dateTime">
          <xsl:value-of select="$placed"/>
        </schema:orderDate>
      </xsl:if>
      <xsl:apply-templates select="o:line"/>
    </schema:Order>
  </xsl:template>

  <xsl:template match="o:line">
    <schema:orderedItem rdf:parseType="Resource">
      <schema:name><xsl:value-of select="normalize-space()"/></schema:name>
      <schema:price rdf:datatype="http://www.w3.org/2001/XMLSchema#decimal">
        <xsl:value-of select="tw:decimal(@price)"/>
      </schema:price>
    </schema:orderedItem>
  </xsl:template>
</xsl:stylesheet>
